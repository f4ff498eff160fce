/* The deadlock report, and all that must hold it back. */
#include <signal.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "tests/scenes.h"

/* Longer than the runtime takes to find a deadlock, so that a wrong verdict would come first. */
#define A_WHILE (250 * CEDE_MS)

static cede_mutex first, second;

static NAMED void lock_both(void *reversed)
{
    cede_mutex_lock(reversed ? &second : &first);
    arrive();
    await_arrivals(2);
    cede_mutex_lock(reversed ? &first : &second);
    KEEP_FRAME();
}

static void lock_in_opposite_orders(void *unused)
{
    printf("not flushed");
    start_named("forwards", lock_both, unused);
    run_named("backwards", lock_both, &second);
}

static struct child expect_deadlock(void (*scene)(void *), void *arg, const char *env)
{
    test_needs_native(EXACT_THREAD_COUNT);
    struct child child = play(scene, arg, env);
    assert_exited(&child, 2);
    assert_int_equal(count_occurrences(child.err, "cede: deadlock"), 1);
    return child;
}

TEST(a_deadlock_is_reported_with_every_task_and_no_output_is_lost)
{
    struct child child = expect_deadlock(lock_in_opposite_orders, NULL, NULL);
    assert_matches(child.err, "^thread [0-9]+: waiting \\(wait group\\)");
    assert_matches(entry_of(child.err, "\"forwards\": waiting (mutex)"), FRAME("lock_both"));
    assert_matches(entry_of(child.err, "\"backwards\": waiting (mutex)"), FRAME("lock_both"));
    assert_contains(child.out, "not flushed");
}

TEST(a_deadlock_is_found_beside_the_other_reports, .procs = 1)
{
    expect_deadlock(lock_in_opposite_orders, NULL,
                    "CEDE_TRACE=/dev/null CEDE_DEBUG=asyncpreemptoff=1,schedtrace=20,scheddetail=1,hogreport=50");
}

static void close_stderr_and_lock(void *unused)
{
    close(STDERR_FILENO);
    lock_in_opposite_orders(unused);
}

TEST(a_deadlock_ends_a_program_that_has_no_stderr, .procs = 1)
{
    test_needs_native(EXACT_THREAD_COUNT);
    struct child child = play(close_stderr_and_lock, NULL, NULL);
    assert_exited(&child, 2);
}

static void outlive_every_task(void *unused)
{
    run_named("brief", return_at_once, unused);
    park_for_ever(unused);
}

TEST(a_thread_that_waits_after_the_last_task_is_a_deadlock, .procs = 1)
{
    assert_contains(expect_deadlock(outlive_every_task, NULL, NULL).err, "0 tasks in all");
}

static void run_as_task(void *fn)
{
    run_named("waiter", *(cede_fn **)fn, NULL);
}

static void park_holding_stdout(void *unused)
{
    cede_lock_thread();
    flockfile(stdout);
    park_for_ever(unused);
}

TEST(a_deadlock_is_reported_though_a_task_holds_stdout, .procs = 1)
{
    cede_fn *fn = park_holding_stdout;
    assert_matches(expect_deadlock(run_as_task, &fn, NULL).err, FRAME("park_for_ever"));
}

/* ---- Each of these can still act for a while. The verdict must come only after it has. ---- */

static void then_park(void)
{
    printf("acted");
    park_for_ever(NULL);
}

static void expect_deadlock_only_afterwards(cede_fn *fn)
{
    assert_contains(expect_deadlock(run_as_task, &fn, NULL).out, "acted");
}

static void await_deadline(void *unused)
{
    cede_chan_recv(cede_chan_new(0, 0), unused, cede_after(A_WHILE));
    then_park();
}

TEST(a_deadline_is_no_deadlock, .procs = 1)
{
    expect_deadlock_only_afterwards(await_deadline);
}

static void await_timer(void *unused)
{
    cede_chan_recv(cede_timer_new(cede_after(A_WHILE)), unused, CEDE_FOREVER);
    then_park();
}

TEST(a_timer_is_no_deadlock, .procs = 2)
{
    expect_deadlock_only_afterwards(await_timer);
}

static void ignore_timer(void *unused)
{
    cede_timer_new(cede_after(A_WHILE));
    park_for_ever(unused);
}

TEST(a_timer_that_wakes_nobody_only_puts_the_verdict_off, .procs = 1)
{
    cede_fn *fn = ignore_timer;
    assert_true(expect_deadlock(run_as_task, &fn, NULL).elapsed_ns >= A_WHILE);
}

static void await_tick(void *unused)
{
    cede_chan *ticker = cede_ticker_new(A_WHILE);
    cede_chan_recv(ticker, unused, CEDE_FOREVER);
    cede_chan_free(ticker);
    then_park();
}

TEST(a_ticker_is_no_deadlock, .procs = 1)
{
    expect_deadlock_only_afterwards(await_tick);
}

static int await_cancellation(void *unused)
{
    return cede_chan_recv(cede_chan_new(0, 0), unused, CEDE_FOREVER);
}

static void await_group_deadline(void *unused)
{
    cede_group *group = cede_group_new(&(cede_group_opts){.deadline = cede_after(A_WHILE)});
    cede_group_go(group, await_cancellation, unused, CEDE_FOREVER);
    cede_group_wait(group, CEDE_FOREVER);
    then_park();
}

TEST(a_group_deadline_is_no_deadlock, .procs = 1)
{
    expect_deadlock_only_afterwards(await_group_deadline);
}

static void await_fd(void *unused)
{
    (void)unused;
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    assert_int_equal(timerfd_settime(fd, 0, &(struct itimerspec){.it_value.tv_nsec = A_WHILE}, NULL), 0);
    assert_int_equal(cede_wait_fd(fd, POLLIN, CEDE_FOREVER), POLLIN);
    then_park();
}

TEST(an_fd_wait_is_no_deadlock, .procs = 1)
{
    expect_deadlock_only_afterwards(await_fd);
}

static void block_thread(void *unused)
{
    (void)unused;
    usleep(A_WHILE / CEDE_US);
    then_park();
}

TEST(a_blocked_call_is_no_deadlock, .procs = 1)
{
    expect_deadlock_only_afterwards(block_thread);
}

static void *act_and_end(void *unused)
{
    usleep(A_WHILE / CEDE_US);
    printf("acted");
    return unused;
}

static void start_thread_and_park(void *unused)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, act_and_end, NULL), 0);
    park_for_ever(unused);
}

TEST(a_thread_of_the_programs_is_no_deadlock_until_it_ends, .procs = 1)
{
    expect_deadlock_only_afterwards(start_thread_and_park);
}

static void exit_at_once(int signal)
{
    _exit(signal == SIGALRM ? 0 : 1);
}

static void sleep_until_signalled(void *unused)
{
    (void)signal(SIGALRM, exit_at_once);
    ualarm(A_WHILE / CEDE_US, 0);
    cede_sleep(CEDE_FOREVER);
    park_for_ever(unused);
}

TEST(a_sleep_for_ever_is_no_deadlock, .procs = 1)
{
    cede_fn *fn = sleep_until_signalled;
    struct child child = play(run_as_task, &fn, NULL);
    assert_exited(&child, 0);
}
