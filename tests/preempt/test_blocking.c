/* A task that blocks its thread loses its P, whether or not it said that it would block. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/blockers.h"
#include "tests/storm.h"

/* main, sysmon, the spawner and two spare Ms */
enum { IDLE_THREADS = 5 };

static void expect_blocked_calls_to_overlap(int count, bool marked)
{
    blockers_start(count, marked);
    EVENTUALLY(blockers_all_blocked());
    assert_true(read_stats().handoffs >= (uint64_t)(count - cede_maxprocs(0)));
    blockers_release();
}

TEST(a_marked_call_hands_its_p_off, .env = ENDLESS_SLICE)
{
    expect_blocked_calls_to_overlap(10, true);
}

TEST(an_unmarked_call_hands_its_p_off, .env = ENDLESS_SLICE)
{
    expect_blocked_calls_to_overlap(10, false);
}

TEST(two_thousand_blocked_calls_overlap_and_their_threads_then_end)
{
    test_needs_native(MANY_TIMERS);
    expect_blocked_calls_to_overlap(2000, false);
    EVENTUALLY(status_field("Threads") <= IDLE_THREADS);
    EVENTUALLY(read_stats().threads == (uint64_t)status_field("Threads"));
}

static atomic_bool has_queued;

static void block_then_pass_checkpoints(void *fd)
{
    block_signal(SIGURG);
    char byte;
    assert_int_equal(read(*(int *)fd, &byte, 1), 1);
    while (!has_queued) cede_checkpoint();
}

static uint64_t signs_of_a_rival(void)
{
    cede_stats stats = read_stats();
    return stats.queued_threads + stats.preemptions + stats.cooperative;
}

/* This task computes throughout, so that sysmon keeps ticking. */
TEST(a_blocked_task_leaves_yield_points_inline_until_it_needs_them, .procs = 1, .in_task = true)
{
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    cede_wg blocked = {0};
    start_task(&blocked, block_then_pass_checkpoints, &fds[0]);
    EVENTUALLY(read_stats().handoffs > 0);
    int64_t deadline = patient_deadline();
    while (__atomic_load_n(&cede_internal_attention, __ATOMIC_RELAXED))
        if (cede_now() > deadline) fail_msg("%s", "the inline yield points still call the library");
    uint64_t before = signs_of_a_rival();
    assert_int_equal(write(fds[1], "", 1), 1);
    while (signs_of_a_rival() == before)
        if (cede_now() > deadline) fail_msg("%s", "the task runs on without a P");
    has_queued = true;
    join_tasks(&blocked);
}

static atomic_int awake;
static atomic_bool stop;

static void block_then_spin(void *marked)
{
    if (marked) cede_blocking_begin();
    raw_sleep(20 * CEDE_MS);
    if (marked) cede_blocking_end();
    awake++;
    while (!stop) continue;
}

TEST(tasks_that_lost_the_p_queue_for_it_again, .procs = 1, .env = "CEDE_SLICE=4ms")
{
    enum { TASKS = 4 };
    cede_wg running = {0};
    for (int i = 0; i < TASKS; i++) start_task(&running, block_then_spin, i % 2 ? &running : NULL);
    EVENTUALLY(awake == TASKS);
    assert_true(read_stats().handoffs > 0);
    await_trampoline_entries(2 * TASKS);
    expect_turns_on_one_cpu();
    stop = true;
    join_tasks(&running);
}

/* ---- The marks ---- */

static void wait_between_marks(uint64_t *random)
{
    wait_somehow(random);
    pid_t thread = gettid();
    cede_blocking_begin();
    if (test_movable) thread = gettid(); /* outside the marks it may move at any instruction */
    cede_blocking_begin();
    wait_somehow(random);
    cede_blocking_end();
    wait_somehow(random);
    assert_int_equal(gettid(), thread);
    errno = EDOM;
    cede_blocking_end();
    assert_int_equal(errno, EDOM);
    if (!test_movable) assert_int_equal(gettid(), thread);
}

TEST(marks_nest_and_keep_the_thread_through_every_wait, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(wait_between_marks, often_moved);
}

TEST(an_unmatched_blocking_end_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT, .prints = "cede_blocking_end")
{
    cede_blocking_begin();
    cede_blocking_end();
    cede_blocking_end();
}

TEST(an_unmatched_blocking_end_aborts_a_plain_thread, .procs = 1, .dies_by = SIGABRT, .prints = "cede_blocking_end")
{
    cede_blocking_end();
}

enum { QUICK_CALLS = 100000, NO_PTRACE = 3 };

static void make_quick_calls_while_traced(void *unused)
{
    (void)unused;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0) _exit(NO_PTRACE);
    (void)raise(SIGUSR1);
    for (int i = 0; i < QUICK_CALLS; i++) {
        cede_blocking_begin();
        cede_blocking_end();
    }
    _exit(0);
}

/* The task's thread stops on its way into and out of each system call. A few are allowed, for the times that the
 * kernel takes the CPU away between the marks. */
TEST(a_marked_call_that_returns_quickly_costs_no_system_call)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) _exit(cede_run(make_quick_calls_while_traced, NULL) ? 1 : 2);

    int stops = 0, status;
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) != child;) {
        assert_true(thread > 0);
        if (!WIFSTOPPED(status)) continue;
        stops++;
        assert_int_equal(ptrace(PTRACE_SYSCALL, thread, NULL, NULL), 0);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_PTRACE) test_skip("ptrace");
    assert_int_equal(status, 0);
    assert_in_range(stops, 2, QUICK_CALLS / 100);
}

/* ---- A pthread mutex held across a wait: against the manual, but common ---- */

static void yield_holding_mutex(void *finished)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    cede_yield();
    ++*(int *)finished;
    pthread_mutex_unlock(&mutex);
}

static void expect_mutex_holders_to_finish(void)
{
    int finished = 0;
    cede_wg running = {0};
    for (int i = 0; i < 100; i++) start_task(&running, yield_holding_mutex, &finished);
    join_tasks(&running);
    assert_int_equal(finished, 100);
}

TEST(tasks_that_yield_holding_a_pthread_mutex_all_finish, .in_task = true)
{
    expect_mutex_holders_to_finish();
}

TEST(tasks_that_yield_holding_a_pthread_mutex_finish_on_eight_threads, .in_task = true, .env = "CEDE_MAXTHREADS=8")
{
    expect_mutex_holders_to_finish();
}

/* ---- The bound on threads ---- */

static void compute_for_three_slices(void *unused)
{
    (void)unused;
    compute_for(3 * 4 * CEDE_MS);
}

/* A ticker that queued behind the others would tick a handful of times in all. */
TEST(six_hundred_long_tasks_finish_on_two_hundred_threads, .procs = 2, .in_task = true, .env = "CEDE_SLICE=4ms",
     .seconds = 120)
{
    test_needs_native(MANY_TIMERS);
    cede_wg running = {0};
    for (int i = 0; i < 600; i++) start_task(&running, compute_for_three_slices, NULL);
    int ticks = 0;
    for (; cede_wg_wait(&running, cede_now() + 5 * CEDE_MS) != 0; ticks++)
        assert_in_range(read_stats().threads, 1, 200);
    assert_true(read_stats().kept_thread >= 100);
    assert_in_range(ticks, 150, INT32_MAX);
}

TEST(endless_tasks_past_the_bound_all_get_turns, .procs = 2, .env = "CEDE_SLICE=1ms", .seconds = 120)
{
    test_needs_native(MANY_TIMERS);
    struct spinners *spinners = spinners_start(150);
    spinners_await_progress(spinners);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}
