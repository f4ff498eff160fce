/* The clock, sleeping and deadlines. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <time.h>

#include "tests/support.h"

static cede_wg never = {0};

static void assert_sleeps(int64_t ns)
{
    int64_t start = cede_now();
    errno = EDOM;
    assert_int_equal(cede_sleep(ns), 0);
    assert_int_equal(errno, EDOM);
    assert_true(cede_now() - start >= ns);
}

TEST(now_is_the_monotonic_clock, .procs = 1)
{
    struct timespec time;
    int64_t before = cede_now();
    clock_gettime(CLOCK_MONOTONIC, &time);
    assert_in_range(time.tv_sec * CEDE_SEC + time.tv_nsec, before, cede_now());
}

static void sleep_at_random(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < 20; i++) assert_sleeps((int64_t)random_below(&seed, 1 << random_below(&seed, 22)));
}

TEST(no_sleep_ends_early)
{
    FOR_EACH_CROWD(crowd)
    {
        intptr_t sleepers = crowd.kind == CROWD_OF_TASKS ? 1000 : 16;
        for (intptr_t i = 0; i < sleepers; i++) crowd_start(&crowd, sleep_at_random, (void *)i);
        crowd_join(&crowd);
    }
}

static void use_times_long_past(void *chan)
{
    static const int64_t past[] = {INT64_MIN, INT64_MIN + 1, -CEDE_SEC, -1, 0};
    for (size_t i = 0; i < COUNT_OF(past); i++) {
        assert_sleeps(past[i]);
        assert_int_equal(cede_wg_wait(&never, past[i]), -ETIMEDOUT);
        assert_int_equal(cede_chan_recv(chan, NULL, past[i]), -ETIMEDOUT);
        assert_int_equal(cede_chan_send(chan, NULL, past[i] + 1), -ETIMEDOUT);
    }
}

TEST(a_time_that_has_passed_waits_for_nothing, .procs = 1)
{
    cede_wg_add(&never, 1);
    cede_chan *chan = cede_chan_new(0, 0);
    use_times_long_past(chan);
    assert_int_equal(cede_run(use_times_long_past, chan), 0);
    cede_chan_free(chan);
}

static void sleep_for_ever(void *ns)
{
    cede_sleep(*(int64_t *)ns);
    fail_msg("a sleep of %lld ns ended", (long long)*(int64_t *)ns);
}

static cede_wg gate;

static void wait_for_gate(void *deadline)
{
    assert_int_equal(cede_wg_wait(&gate, *(int64_t *)deadline), 0);
}

TEST(times_near_the_end_of_the_range_do_not_overflow)
{
    static int64_t far[] = {INT64_MAX, INT64_MAX - 1, INT64_MAX - CEDE_MS, INT64_MAX - CEDE_SEC, INT64_MAX / 2 + 1};
    static struct crowd sleepers = {.kind = CROWD_MIXED}, waiters = {.kind = CROWD_MIXED};
    cede_wg_add(&gate, 1);
    for (size_t i = 0; i < 2 * COUNT_OF(far); i++) {
        crowd_start(&sleepers, sleep_for_ever, &far[i / 2]);
        crowd_start(&waiters, wait_for_gate, &far[i / 2]);
    }
    /* An overflow could also turn a wait into a busy loop. */
    cede_sleep(20 * CEDE_MS);
    int64_t cpu_before = process_cpu_ns();
    cede_sleep(100 * CEDE_MS);
    assert_in_range(process_cpu_ns() - cpu_before, 0, 30 * CEDE_MS);
    cede_wg_done(&gate);
    crowd_join(&waiters);
}

TEST(a_near_deadline_is_not_held_up_by_a_far_one)
{
    static int64_t an_hour = 3600 * CEDE_SEC;
    assert_int_equal(cede_go(sleep_for_ever, &an_hour), 0);
    for (intptr_t i = 0; i < 3; i++) {
        cede_sleep(10 * CEDE_MS);
        assert_int_equal(cede_run(sleep_at_random, (void *)i), 0);
    }
}

TEST(a_deadline_that_was_not_needed_does_not_end_a_later_wait, .in_task = true)
{
    cede_wg helpers = {0};
    for (int i = 0; i < 20; i++) {
        start_task(&helpers, return_at_once, NULL);
        if (cede_wg_wait(&helpers, cede_now() + CEDE_MS) != 0) join_tasks(&helpers);
        assert_sleeps(2 * CEDE_MS);
    }
}

TEST(deadlines_that_were_not_needed_do_not_pile_up, .procs = 1, .in_task = true)
{
    int64_t kib_before = status_field("VmRSS");
    for (int i = 0; i < 400000; i++) {
        cede_wg helper = {0};
        start_task(&helper, return_at_once, NULL);
        join_tasks(&helper);
    }
    assert_true(status_field("VmRSS") - kib_before < 2048);
}

static atomic_int alarms;

static void count_alarm(int number)
{
    (void)number;
    alarms++;
}

TEST(a_signal_does_not_cut_a_threads_wait_short, .procs = 1)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    assert_sleeps(20 * CEDE_MS);
    cede_wg_add(&never, 1);
    int64_t deadline = cede_now() + 20 * CEDE_MS;
    assert_int_equal(cede_wg_wait(&never, deadline), -ETIMEDOUT);
    assert_int_equal(errno, EDOM);
    assert_true(cede_now() >= deadline);
    assert_true(alarms > 0);
}
