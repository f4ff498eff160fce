/* cede_lock_thread gives a task a thread of its own. */
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/storm.h"

/* Out of line, so that each call finds the variable of the thread that makes it. */
static __attribute__((noinline)) void replace_owner(const void *expected, const void *next)
{
    static _Thread_local const void *volatile owner;
    assert_ptr_equal(owner, expected);
    owner = next;
}

static void pass_time(uint64_t *random)
{
    wait_somehow(random);
    for (uint64_t left = random_below(random, 20); left; left--) hold_cpu_state(random);
}

static void lock_now_and_then(uint64_t *random)
{
    pass_time(random);
    assert_int_equal(cede_lock_thread(), 0);
    pid_t thread = gettid();
    replace_owner(NULL, random);

    assert_int_equal(cede_lock_thread(), 0);
    pass_time(random);
    assert_int_equal(cede_unlock_thread(), 0);
    pass_time(random);

    assert_int_equal(gettid(), thread);
    replace_owner(random, NULL);
    assert_int_equal(cede_unlock_thread(), 0);
}

TEST(a_locked_task_has_its_thread_to_itself_through_every_wait, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(lock_now_and_then, often_moved);
}

static void compute_locked(uint64_t *random)
{
    assert_int_equal(cede_lock_thread(), 0);
    replace_owner(NULL, random);
    for (int i = 0; i < 20; i++) hold_cpu_state(random);
    replace_owner(random, NULL);
    assert_int_equal(cede_unlock_thread(), 0);
}

TEST(a_locked_task_is_preempted_with_its_thread, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(compute_locked, often_kept_thread);
}

static void unlock_once_too_often(void *unused)
{
    (void)unused;
    assert_int_equal(cede_unlock_thread(), -EPERM);
    for (int i = 0; i < 3; i++) assert_int_equal(cede_lock_thread(), 0);
    for (int i = 0; i < 3; i++) assert_int_equal(cede_unlock_thread(), 0);
    assert_int_equal(cede_unlock_thread(), -EPERM);
}

TEST(an_unmatched_unlock_is_refused, .procs = 1)
{
    unlock_once_too_often(NULL);
    assert_int_equal(cede_run(unlock_once_too_often, NULL), 0);
}

static pthread_key_t key;
static atomic_int threads_ended;
static int usual_slack;

static void count_ended_thread(void *unused)
{
    (void)unused;
    threads_ended++;
}

/* Timer slack stands for all that a thread can change in itself and that a thread made by it would inherit. */
static void change_thread_and_end_locked(void *unused)
{
    (void)unused;
    assert_int_equal(cede_lock_thread(), 0);
    assert_int_equal(prctl(PR_GET_TIMERSLACK), usual_slack);
    assert_int_equal(prctl(PR_SET_TIMERSLACK, usual_slack + 1), 0);
    assert_null(pthread_getspecific(key));
    assert_int_equal(pthread_setspecific(key, &key), 0);
    cede_yield();
}

static void end_threads(int count)
{
    threads_ended = 0;
    cede_wg running = {0};
    for (int i = 1; i <= count; i++) {
        start_task(&running, change_thread_and_end_locked, NULL);
        if (i % 4 == 0) join_tasks(&running);
    }
    EVENTUALLY(threads_ended == count);
}

TEST(a_task_that_ends_locked_ends_its_thread_and_leaks_nothing)
{
    enum { THREADS = 1000, SPARE_THREADS = 8, KIB_PER_THREAD = 4 };
    usual_slack = prctl(PR_GET_TIMERSLACK);
    assert_int_equal(pthread_key_create(&key, count_ended_thread), 0);
    end_threads(100);
    int64_t threads = status_field("Threads"), resident = status_field("VmRSS"), fds = status_field("FDSize");
    int64_t queued_signals = status_field("SigQ"); /* each timer reserves one */

    end_threads(THREADS);
    EVENTUALLY(status_field("Threads") <= threads + SPARE_THREADS);
    EVENTUALLY(status_field("VmRSS") < resident + THREADS * KIB_PER_THREAD / 2);
    EVENTUALLY(status_field("SigQ") < queued_signals + THREADS / 2);
    assert_int_equal(status_field("FDSize"), fds);
}
