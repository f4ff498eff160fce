/* Tasks that never yield lose the P: to the signal, to a sleeper that borrows it, or to the backstop. */
#include <signal.h>
#include <stdatomic.h>

#include "tests/storm.h"

/* The test's own thread is no task, so nothing here can borrow a P. */
static void expect_tight_loops_to_take_turns(void)
{
    struct spinners *spinners = spinners_start(cede_maxprocs(0) + 3);
    await_trampoline_entries(10);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

TEST(tight_loops_take_turns_with_default_settings, .also_movable = true)
{
    expect_tight_loops_to_take_turns();
    if (!test_movable) assert_int_equal(read_stats().switched, 0);
}

TEST(a_process_may_start_with_sigurg_blocked, .also_movable = true, .env = SHORT_SLICE)
{
    block_signal(SIGURG);
    expect_tight_loops_to_take_turns();
    assert_true(signal_is_blocked(SIGURG));
}

TEST(a_process_may_start_with_sigurg_ignored, .also_movable = true, .env = SHORT_SLICE)
{
    assert_true(signal(SIGURG, SIG_IGN) != SIG_ERR);
    expect_tight_loops_to_take_turns();
}

TEST(tight_loops_on_one_p_use_one_cpu, .procs = 1, .also_movable = true, .env = "CEDE_SLICE=4ms")
{
    struct spinners *spinners = spinners_start(4);
    spinners_await_progress(spinners);
    expect_turns_on_one_cpu();
    spinners_stop(spinners);
}

TEST(a_loop_that_keeps_nobody_waiting_is_left_alone, .also_movable = true, .env = SHORT_SLICE)
{
    struct spinners *spinner = spinners_start(1);
    spinners_await_progress(spinner);
    int64_t until = process_cpu_ns() + 50 * CEDE_MS;
    EVENTUALLY(process_cpu_ns() > until);
    assert_int_equal(read_stats().preemptions + read_stats().declined, 0);
    spinners_stop(spinner);
}

TEST(movable_loops_share_a_few_threads, .env = SHORT_SLICE)
{
    test_not_under(ASAN | TSAN, MOVING);
    enum { LOOPS = 500 };
    test_movable = true;
    struct spinners *spinners = spinners_start(LOOPS);
    for (int round = 0; round < 3; round++) {
        spinners_await_progress(spinners);
        int64_t threads = status_field("Threads");
        /* Being switched costs a loop no thread. Having its P retaken, as when its thread stalls, may cost one. */
        cede_stats stats = read_stats();
        assert_in_range(threads, 1, cede_maxprocs(0) + 6 + stats.handoffs + stats.borrowed + stats.backstops);
        assert_in_range(threads, 1, LOOPS / 2);
    }
    assert_true(read_stats().switched >= LOOPS);
    spinners_stop(spinners);
}

/* ---- Borrowing ---- */

static atomic_int naps;
static atomic_bool stop_napping;

/* Only a light task may count on a P at once, so this does nothing else, and stays light under an emulator too. */
static void nap_lightly(void *unused)
{
    (void)unused;
    for (; !stop_napping; naps++) cede_sleep(10 * CEDE_MS);
}

TEST(a_task_woken_by_a_timer_borrows_a_p, .also_movable = true, .env = ENDLESS_SLICE)
{
    cede_wg sleeper = {0};
    start_task(&sleeper, nap_lightly, NULL);
    EVENTUALLY(naps >= 10);
    struct spinners *spinners = spinners_start(cede_maxprocs(0));
    spinners_await_progress(spinners);
    int naps_before = naps;
    uint64_t borrowed_before = read_stats().borrowed;
    EVENTUALLY(naps >= naps_before + 10 && read_stats().borrowed >= borrowed_before + 10);
    spinners_await_progress(spinners);
    stop_napping = true;
    spinners_stop(spinners);
    join_tasks(&sleeper);
}

static void receive_until_closed(void *chan)
{
    while (cede_chan_recv(chan, NULL, CEDE_FOREVER) == 0) continue;
}

TEST(a_task_woken_by_a_plain_thread_borrows_a_p, .also_movable = true, .env = ENDLESS_SLICE)
{
    cede_wg receiver = {0};
    cede_chan *chan = cede_chan_new(0, 0);
    start_task(&receiver, receive_until_closed, chan);
    assert_int_equal(cede_chan_send(chan, NULL, patient_deadline()), 0);
    struct spinners *spinners = spinners_start(cede_maxprocs(0));
    for (int i = 0; i < 10; i++) {
        spinners_await_progress(spinners);
        assert_int_equal(cede_chan_send(chan, NULL, patient_deadline()), 0);
    }
    assert_true(read_stats().borrowed > 0);
    spinners_stop(spinners);
    cede_chan_close(chan);
    join_tasks(&receiver);
}
