/* cede_read_stats: queues, stacks, kinds of preemption and scheduling delay. */
#include "tests/scenes.h"

TEST(queued_tasks_are_counted_where_they_wait, .procs = 1, .in_task = true, .env = "CEDE_MAXTHREADS=1")
{
    cede_preempt_off();
    for (int i = 0; i < 7; i++) start_named(NULL, return_at_once, NULL);
    cede_stats stats = read_stats();
    cede_preempt_on();
    assert_int_equal(stats.tasks, 8);
    assert_int_equal(stats.queued_local + stats.queued_global + stats.held, 7);
    EVENTUALLY(read_stats().tasks == 1);
    assert_int_equal(read_stats().queued_local + read_stats().queued_global, 0);
}

TEST(preemptions_are_counted_by_kind, .procs = 1, .also_movable = true)
{
    for (int i = 0; i < 3; i++) start_named(NULL, spin_for_ever, NULL);
    cede_stats stats;
    EVENTUALLY((stats = read_stats(), (test_movable ? stats.switched : stats.kept_thread) >= 4 &&
                                          stats.queued_global == 2 && stats.queued_threads == (test_movable ? 0 : 2)));
    if (!test_movable) assert_int_equal(stats.switched, 0);
    assert_int_equal(stats.preemptions, stats.kept_thread + stats.switched + stats.borrowed + stats.backstops);
}

TEST(a_signal_in_a_section_counts_as_declined, .procs = 1)
{
    start_named(NULL, spin_in_section, NULL);
    await_arrivals(1);
    start_named(NULL, return_at_once, NULL);
    EVENTUALLY(read_stats().declined > 0);
    assert_int_equal(read_stats().preemptions, 0);
}

static void start_and_keep_p(void *unused)
{
    cede_preempt_off();
    for (;;) {
        start_named(NULL, return_at_once, unused);
        compute_for(CEDE_MS);
    }
}

TEST(steals_are_counted, .procs = 2)
{
    assert_int_equal(read_stats().steals, 0);
    start_named(NULL, start_and_keep_p, NULL);
    EVENTUALLY(read_stats().steals > 0);
}

TEST(stacks_are_counted_with_their_size, .procs = 1)
{
    assert_int_equal(read_stats().stacks, 0);
    for (int i = 0; i < 100; i++)
        assert_int_equal(cede_go_with(park_for_ever, NULL, &(cede_opts){.stack_size = 1 << 20}), 0);
    await_arrivals(100);
    cede_stats stats = read_stats();
    assert_in_range(stats.stacks, 100, 200);
    assert_int_equal(stats.stack_bytes, stats.stacks << 20);
}

static uint64_t delays_from(int first_bucket)
{
    cede_stats stats = read_stats();
    uint64_t count = 0;
    for (int i = first_bucket; i < CEDE_DELAY_BUCKETS; i++) count += stats.delays[i];
    return count;
}

static void hold_p_for_70_ms(void *unused)
{
    (void)unused;
    cede_preempt_off();
    compute_for(70 * CEDE_MS);
    cede_preempt_on();
}

TEST(a_long_delay_lands_in_a_high_bucket, .procs = 1, .in_task = true)
{
    enum { FROM_32_MS = 16, FROM_67_S = 27 };
    for (int i = 0; i < 10; i++) cede_sleep(CEDE_MS);
    assert_true(delays_from(0) >= 5);
    uint64_t before = delays_from(FROM_32_MS);
    for (int64_t give_up_at = patient_deadline(); delays_from(FROM_32_MS) == before; cede_sleep(5 * CEDE_MS)) {
        assert_true(cede_now() < give_up_at);
        start_named(NULL, hold_p_for_70_ms, NULL);
    }
    assert_int_equal(delays_from(FROM_67_S), 0);
}

static void receive_until_closed(void *channel)
{
    while (cede_chan_recv(channel, NULL, CEDE_FOREVER) == 0) continue;
}

TEST(sampled_wake_ups_add_up_to_their_number, .procs = 1, .in_task = true)
{
    cede_chan *channel = cede_chan_new(0, 0);
    start_named(NULL, receive_until_closed, channel);
    for (int i = 0; i < 10000; i++) assert_int_equal(cede_chan_send(channel, NULL, CEDE_FOREVER), 0);
    assert_in_range(delays_from(0), 9500, 10500); /* each send ends one wait, on one side or the other */
}
