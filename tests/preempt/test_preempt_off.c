/* Doing without preemption: in a section, and in the whole process. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/storm.h"

#define MANY_SLICES (50 * CEDE_MS)

static cede_wg rivals;
static atomic_int rival_thread; /* 0 until the rival has run */

static void rival(void *unused)
{
    (void)unused;
    rival_thread = gettid();
}

static void late_rival(void *unused)
{
    cede_sleep(CEDE_MS);
    rival(unused);
}

/* On one P. A rival that woke before the caller was back is of no use, and another takes its place. */
static void put_rival_to_sleep(void)
{
    do {
        rival_thread = 0;
        start_task(&rivals, late_rival, NULL);
        cede_yield();
    } while (rival_thread);
}

static void run_to_end(cede_fn *fn, void *arg)
{
    start_task(&rivals, fn, arg);
    join_tasks(&rivals);
}

/* ---- Sections ---- */

static void compute_in_nested_sections(void *unused)
{
    (void)unused;
    pid_t thread = gettid();
    cede_preempt_off();
    cede_preempt_off();
    start_task(&rivals, rival, NULL);
    compute_for(MANY_SLICES);
    cede_checkpoint();
    cede_preempt_on();
    compute_for(MANY_SLICES);
    assert_int_equal(rival_thread, 0);
    assert_int_equal(read_stats().cooperative, 0);

    /* The rival may not have run even now: the P comes back if a thread for it is slow to start. */
    cede_preempt_on();
    assert_int_equal(read_stats().cooperative, 1);
    assert_int_not_equal(rival_thread, thread);
    assert_int_equal(gettid(), thread);
}

TEST(the_last_preempt_on_gives_way_and_keeps_the_thread, .procs = 1, .also_movable = true)
{
    run_to_end(compute_in_nested_sections, NULL);
}

static void compute_in_section_beside_sleeper(void *unused)
{
    (void)unused;
    cede_preempt_off();
    put_rival_to_sleep();
    compute_for(MANY_SLICES);
    assert_int_equal(rival_thread, 0);
    cede_preempt_on();
}

TEST(a_sleeper_borrows_no_p_from_a_section, .procs = 1, .also_movable = true, .env = SHORT_SLICE)
{
    run_to_end(compute_in_section_beside_sleeper, NULL);
}

static void add_in_section(uint64_t *random)
{
    static volatile uint64_t total;
    cede_preempt_off();
    uint64_t before = total;
    hold_cpu_state(random);
    assert_int_equal(total, before);
    total = before + 1;
    cede_preempt_on();
    hold_cpu_state(random);
}

/* Only a movable task's signal comes sooner than the end of its section. */
static bool often_put_off(void)
{
    cede_stats stats = read_stats();
    return stats.cooperative >= 300 && (!test_movable || stats.declined >= 50);
}

TEST(sections_exclude_each_other_on_one_p, .procs = 1, .also_movable = true, .in_task = true, .env = SHORT_SLICE)
{
    storm_until(add_in_section, often_put_off);
}

static void block_until_rival_has_run(void *unused)
{
    (void)unused;
    start_task(&rivals, rival, NULL);
    while (!rival_thread) raw_sleep(20 * CEDE_MS);
}

TEST(a_section_that_blocks_its_thread_loses_the_p, .procs = 1, .in_task = true)
{
    cede_preempt_off();
    block_until_rival_has_run(NULL);
    cede_preempt_on();
    assert_true(read_stats().handoffs > 0);
}

TEST(an_unmatched_preempt_on_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT, .prints = "cede_preempt_on")
{
    cede_preempt_off();
    cede_preempt_on();
    cede_preempt_on();
}

TEST(an_unmatched_preempt_on_aborts_a_plain_thread, .procs = 1, .dies_by = SIGABRT, .prints = "cede_preempt_on")
{
    cede_preempt_on();
}

/* ---- asyncpreemptoff=1 ---- */

#define ASYNC_OFF SHORT_SLICE " CEDE_DEBUG=asyncpreemptoff=1"

static void compute_beside_rivals(void *unused)
{
    (void)unused;
    put_rival_to_sleep();
    start_task(&rivals, rival, NULL);
    compute_for(MANY_SLICES);
    assert_int_equal(rival_thread, 0);
}

TEST(with_async_off_a_loop_keeps_its_p, .procs = 1, .also_movable = true, .env = ASYNC_OFF)
{
    run_to_end(compute_beside_rivals, NULL);
    assert_int_equal(read_stats().preemptions + read_stats().declined, 0);
}

static void take_unheld_mutex(void)
{
    cede_mutex mutex = {0};
    cede_mutex_lock(&mutex);
    cede_mutex_unlock(&mutex);
}

static void wait_for_empty_wg(void)
{
    assert_int_equal(cede_wg_wait(&(cede_wg){0}, CEDE_FOREVER), 0);
}

static cede_chan *roomy, *closed;

static void send_with_room(void)
{
    assert_int_equal(cede_chan_send(roomy, NULL, CEDE_FOREVER), 0);
    assert_int_equal(cede_chan_recv(roomy, NULL, CEDE_NOWAIT), 0);
}

static void receive_at_once(void)
{
    assert_int_equal(cede_chan_send(roomy, NULL, CEDE_NOWAIT), 0);
    assert_int_equal(cede_chan_recv(roomy, NULL, CEDE_FOREVER), 0);
}

static void receive_from_closed(void)
{
    assert_int_equal(cede_chan_recv(closed, NULL, CEDE_FOREVER), -EPIPE);
}

/* None of these calls has anything to wait for. */
TEST(with_async_off_yield_points_still_give_way, .procs = 1, .in_task = true, .env = ASYNC_OFF)
{
    static void (*const points[])(void) = {cede_checkpoint, take_unheld_mutex, wait_for_empty_wg,
                                           send_with_room,  receive_at_once,   receive_from_closed};
    roomy = cede_chan_new(0, 1);
    closed = cede_chan_new(0, 0);
    cede_chan_close(closed);
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        rival_thread = 0;
        start_task(&rivals, late_rival, NULL);
        for (int64_t deadline = patient_deadline(); !rival_thread; points[i]())
            if (cede_now() > deadline) fail_msg("point %zu never gave way", i);
    }
    assert_true(read_stats().cooperative >= COUNT_OF(points));
    assert_int_equal(read_stats().preemptions, 0);
}

TEST(with_async_off_a_blocked_thread_still_loses_its_p, .procs = 1, .env = ASYNC_OFF)
{
    run_to_end(block_until_rival_has_run, NULL);
    assert_true(read_stats().handoffs > 0);
    assert_int_equal(read_stats().preemptions, 0);
}
