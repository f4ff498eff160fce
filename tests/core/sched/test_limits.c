/* At a resource limit there is one line and no abort, no task is lost, and the runtime recovers when there is room. */
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/blockers.h"
#include "tests/filters.h"
#include "tests/reports.h"
#include "tests/storm.h"

/* Returns the soft limit before. */
static rlim_t set_limit(int resource, rlim_t soft)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(resource, &limit), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){soft, limit.rlim_max}), 0);
    return limit.rlim_cur;
}

static atomic_int started;

static void count_start(void *unused)
{
    (void)unused;
    started++;
}

/* ---- Threads ---- */

static rlim_t forbid_new_threads(void)
{
    enum { UNUSED_UID = 61987 };
    if (geteuid() == 0 && setuid(UNUSED_UID) != 0) test_skip("a user other than root, whom RLIMIT_NPROC does not bind");
    return set_limit(RLIMIT_NPROC, 1);
}

static struct seccomp_notif_resp delay_call(const struct seccomp_data *call)
{
    (void)call;
    usleep(20000);
    return GO_AHEAD;
}

static void end_with_the_thread(void *unused)
{
    cede_lock_thread();
    compute_for(5 * CEDE_MS); /* so that sysmon is awake to see the next thread's creation stuck */
    count_start(unused);
}

/* Each task comes while the runtime has given up on the thread that it is making, and has no other. */
TEST(work_that_comes_while_a_thread_is_slow_to_be_made_runs)
{
    intercept_system_call(SYS_clone3, delay_call);
    for (int round = 1; round <= 10; round++) {
        assert_int_equal(cede_go(end_with_the_thread, NULL), 0);
        EVENTUALLY(started == round);
        cede_sleep(round * CEDE_MS);
    }
}

static void wake_compute_and_let_threads_start(void *unused)
{
    (void)unused;
    cede_sleep(5 * CEDE_MS);
    compute_for(50 * CEDE_MS);
    calls_are_held = false;
}

/* A sanitizer's new thread takes a lock that a queued task may hold. Here it is stuck in its first system call. */
TEST(queued_tasks_go_on_while_new_threads_are_stuck_before_they_start, .procs = 1)
{
    intercept_system_call(SYS_set_robust_list, hold_call);
    blockers_start(1, false);
    EVENTUALLY(read_stats().handoffs); /* so sysmon has started */
    blockers_release();
    calls_are_held = true;
    cede_wg tasks = {0};
    for (int i = 0; i < 8; i++) start_task(&tasks, wake_compute_and_let_threads_start, NULL);
    join_tasks(&tasks);
}

TEST(tasks_wait_while_no_thread_can_be_made)
{
    assert_int_equal(cede_run(count_start, NULL), 0);
    rlim_t usual = forbid_new_threads();
    blockers_start(20, false);
    expect_one_report("thread");
    raw_sleep(100 * CEDE_MS);
    assert_false(blockers_all_blocked());

    set_limit(RLIMIT_NPROC, usual);
    EVENTUALLY(blockers_all_blocked());
    blockers_release();
    expect_one_report("thread");
}

static void compute_for_many_slices(void *unused)
{
    compute_for(10 * CEDE_MS);
    count_start(unused);
}

TEST(long_tasks_finish_on_the_threads_that_there_are, .also_movable = true, .env = SHORT_SLICE)
{
    cede_wg running = {0};
    assert_int_equal(cede_run(count_start, NULL), 0);
    forbid_new_threads();
    for (int i = 0; i < 20; i++) start_task(&running, compute_for_many_slices, NULL);
    join_tasks(&running);
    assert_int_equal(started, 1 + 20);
}

TEST(a_runtime_that_could_not_start_starts_later, .procs = 2)
{
    rlim_t usual = forbid_new_threads();
    assert_int_equal(cede_go(count_start, NULL), -EAGAIN);
    assert_int_equal(read_stats().tasks, 0);

    set_limit(RLIMIT_NPROC, usual);
    assert_int_equal(cede_run(count_start, NULL), 0);
    assert_int_equal(started, 1);
}

TEST(tasks_wait_at_the_most_threads_allowed, .env = "CEDE_MAXTHREADS=8")
{
    blockers_start(20, false);
    expect_one_report("thread");
    raw_sleep(100 * CEDE_MS);
    assert_in_range(status_field("Threads"), 1, 8 + 3); /* main, sysmon and the spawner are no Ms */
    blockers_release();
    assert_true(blockers_all_blocked());
    expect_one_report("thread");
}

/* ---- Address space ---- */

enum { BIG_TASKS = 8, BIG_STACK = 1 << 30 };

static cede_wg gate, big_tasks;

static void wait_at_gate(void *unused)
{
    count_start(unused);
    assert_int_equal(cede_wg_wait(&gate, CEDE_FOREVER), 0);
}

/* Leaves room for two of their stacks, and for all else that the runtime needs. Returns the limit before. */
static rlim_t start_more_stacks_than_fit(void)
{
    test_needs_native(ADDRESS_SPACE_LIMIT);
    rlim_t usual = set_limit(RLIMIT_AS, (rlim_t)status_field("VmSize") * 1024 + (rlim_t)BIG_STACK * 11 / 4);
    cede_wg_add(&gate, 1);
    for (int i = 0; i < BIG_TASKS; i++)
        assert_int_equal(cede_wg_go_with(&big_tasks, wait_at_gate, NULL, &(cede_opts){.stack_size = BIG_STACK}), 0);
    expect_one_report("stack");
    assert_in_range(started, 0, 2);
    return usual;
}

static void expect_big_tasks_to_finish(void)
{
    cede_wg_done(&gate);
    join_tasks(&big_tasks);
    assert_int_equal(started, BIG_TASKS);
    expect_one_report("stack");
}

TEST(a_task_with_no_stack_waits_for_one_to_come_free)
{
    start_more_stacks_than_fit();
    expect_big_tasks_to_finish();
}

TEST(a_task_with_no_stack_starts_when_the_limit_is_raised)
{
    set_limit(RLIMIT_AS, start_more_stacks_than_fit());
    EVENTUALLY(started == BIG_TASKS);
    expect_big_tasks_to_finish();
}

/* ---- Pending signals, of which each CPU timer reserves one ---- */

TEST(tasks_take_turns_without_cpu_timers_and_get_them_later, .env = SHORT_SLICE)
{
    rlim_t usual = set_limit(RLIMIT_SIGPENDING, 0);
    struct spinners *spinners = spinners_start(4);
    expect_one_report("timer");
    for (int i = 0; i < 3; i++) spinners_await_progress(spinners);

    set_limit(RLIMIT_SIGPENDING, usual);
    await_trampoline_entries(20);
    spinners_stop(spinners);
    expect_one_report("timer");
}

/* At this limit a signal still arrives, but without the word of who sent it. */
TEST(movable_tasks_take_turns_with_no_room_for_pending_signals, .env = SHORT_SLICE)
{
    set_limit(RLIMIT_SIGPENDING, 0);
    test_movable = true;
    struct spinners *spinners = spinners_start(4);
    for (int i = 0; i < 3; i++) spinners_await_progress(spinners);
    spinners_stop(spinners);
    assert_true(read_stats().preemptions > 0);
}
