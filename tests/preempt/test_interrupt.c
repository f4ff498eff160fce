/* Cancellation that reaches code outside cede: hooks, and system calls that block. */
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/storm.h"
#include "tests/tenants.h"

static atomic_int arrived, calls;

static void cancel_after_arrival(cede_group_fn *fn, void *arg)
{
    cede_group *group = NEW_GROUP(0);
    arrived = 0;
    start_in(group, 1, fn, arg);
    EVENTUALLY(arrived);
    cede_sleep(3 * CEDE_MS);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
    cede_group_free(group);
}

/* ---- cede_on_cancel ---- */

static void allocate_and_count(void *counter)
{
    free(strdup("a hook may allocate"));
    count_one(counter);
}

static int compute_until_hook_has_run(void *unused)
{
    cede_on_cancel(allocate_and_count, &calls);
    for (arrived = 1; !calls;) continue;
    return unused != NULL;
}

TEST(a_hook_runs_while_its_task_computes_and_cannot_be_preempted, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    cancel_after_arrival(compute_until_hook_has_run, NULL);
    assert_int_equal(calls, 1);
}

static int set_hooks_around_cancellation(void *unused)
{
    static atomic_int replaced;
    cede_on_cancel(count_one, &replaced);
    cede_on_cancel(count_one, &calls);
    cede_shield_begin();
    for (arrived = 1; cede_chan_recv(cede_group_cancel_chan(unused), NULL, CEDE_FOREVER) != -EPIPE;) continue;
    cede_sleep(20 * CEDE_MS);
    assert_int_equal(calls, 0);
    cede_shield_end();
    assert_int_equal(calls, 1);
    cede_shield_begin();
    cede_shield_end();
    cede_on_cancel(count_one, &calls);
    assert_int_equal(calls, 2);
    return replaced;
}

TEST(a_shield_puts_a_hook_off_and_a_late_one_runs_at_once)
{
    cede_group *group = NEW_GROUP(0);
    start_in(group, 1, set_hooks_around_cancellation, group);
    EVENTUALLY(arrived);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
    assert_int_equal(calls, 2);
}

static int set_hook_and_end(void *counter)
{
    cede_on_cancel(count_one, counter);
    return 0;
}

TEST(a_tasks_end_drops_its_hook)
{
    cede_group *group = NEW_GROUP(0);
    start_in(group, 3, set_hook_and_end, &calls);
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
    cede_group_free(group);
    cede_on_cancel(count_one, &calls); /* a plain thread is never cancelled */
    cede_sleep(20 * CEDE_MS);
    assert_int_equal(calls, 0);
}

static void run_slowly(void *state)
{
    assert_int_equal(atomic_fetch_add((atomic_int *)state, 1), 0);
    raw_sleep(50 * CEDE_US);
    assert_int_equal(atomic_fetch_add((atomic_int *)state, 1), 1);
    calls++;
}

static int set_and_remove_hooks(void *unused)
{
    atomic_int state = 0;
    for (arrived++; !state; atomic_fetch_add(&state, 0)) {
        cede_on_cancel(run_slowly, &state);
        cede_yield();
        cede_on_cancel(NULL, NULL);
    }
    assert_int_equal(atomic_exchange(&state, -100), 2);
    cede_yield();
    return unused != NULL;
}

TEST(a_hook_that_has_been_removed_is_not_running_and_never_will)
{
    for (int round = 1; round <= 200; round++) {
        cede_group *group = NEW_GROUP(0);
        start_in(group, 2, set_and_remove_hooks, NULL);
        while (arrived < 2 * round) cede_yield();
        cede_group_free(group);
        assert_int_equal(calls, 2 * round);
    }
}

/* ---- Interruptible sections ---- */

static int pipe_ends[2], sockets[2];
static pid_t sleeping_child;

static bool call_read(void)
{
    return read(pipe_ends[0], &(char){0}, 1) < 0;
}

static bool call_fgets(void)
{
    return !fgets((char[8]){0}, 8, fdopen(pipe_ends[0], "r"));
}

static bool call_poll(void)
{
    return poll(&(struct pollfd){.fd = pipe_ends[0], .events = POLLIN}, 1, -1) < 0;
}

static bool call_select(void)
{
    return select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = 3600}) < 0;
}

static bool call_epoll_wait(void)
{
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1) < 0;
}

static bool call_nanosleep(void)
{
    return nanosleep(&(struct timespec){.tv_sec = 3600}, NULL) < 0;
}

static bool call_recv_with_timeout(void)
{
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 3600}, sizeof(struct timeval));
    return recv(sockets[0], &(char){0}, 1, 0) < 0;
}

static bool call_waitpid(void)
{
    return waitpid(sleeping_child, NULL, 0) < 0;
}

static bool call_flock(void)
{
    assert_int_equal(flock(pipe_ends[0], LOCK_EX), 0);
    return flock(pipe_ends[1], LOCK_EX) < 0;
}

/* The second call begins after the cancellation. */
static int block_in_section(void *call)
{
    cede_interruptible_begin();
    cede_interruptible_begin();
    cede_interruptible_end();
    arrived = 1;
    for (int i = 0; i < 2; i++) {
        assert_true((*(bool (**)(void))call)());
        assert_int_equal(errno, ECANCELED);
    }
    cede_interruptible_end();
    return 0;
}

static void expect_every_call_to_end(void)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    assert_int_equal(pipe(pipe_ends), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    if ((sleeping_child = fork()) == 0) _exit(close(pipe_ends[1]) + call_read() + 7);
    bool (*each[])(void) = {call_read,      call_fgets,   call_poll,  call_select,           call_epoll_wait,
                            call_nanosleep, call_waitpid, call_flock, call_recv_with_timeout};
    for (size_t i = 0; i < COUNT_OF(each); i++) cancel_after_arrival(block_in_section, &each[i]);
    int status;
    close(pipe_ends[1]);
    assert_int_equal(waitpid(sleeping_child, &status, 0), sleeping_child);
    assert_int_equal(WEXITSTATUS(status), 7);
}

TEST(a_blocked_call_fails_with_ecanceled, .also_movable = true)
{
    expect_every_call_to_end();
}

TEST(calls_are_interrupted_after_root_has_been_dropped, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    drop_root_after_start();
    expect_every_call_to_end();
}

static int write_until_refused(void *total)
{
    static char bytes[1 << 20];
    cede_interruptible_begin();
    arrived = 1;
    for (ssize_t n; (n = write(pipe_ends[1], bytes, sizeof bytes)) > 0;) *(ssize_t *)total += n;
    assert_int_equal(errno, ECANCELED);
    cede_interruptible_end();
    return 0;
}

TEST(an_interrupted_write_reports_what_it_wrote)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    static char bytes[1 << 20];
    ssize_t total = 0;
    assert_int_equal(pipe(pipe_ends), 0);
    cancel_after_arrival(write_until_refused, &total);
    assert_true(total > 0);
    assert_int_equal(read(pipe_ends[0], bytes, sizeof bytes), total);
}

static void sleep_untouched(void)
{
    assert_int_equal(nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL), 0);
}

static int enter_and_leave_sections(void *unused)
{
    for (int64_t until = cede_after(400 * CEDE_MS); cede_now() < until; arrived = 1) {
        cede_interruptible_begin();
        cede_shield_begin();
        sleep_untouched();
        cede_shield_end();
        for (int64_t end = cede_after(20 * CEDE_US); cede_now() < end;) continue;
        cede_yield();
        cede_interruptible_end();
        sleep_untouched();
    }
    return unused != NULL;
}

static int sleep_in_section(void *unused)
{
    cede_interruptible_begin();
    for (; !cede_canceled(); cede_yield()) {
        int result = nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        assert_true(result == 0 || (errno == ECANCELED && cede_canceled()));
    }
    cede_interruptible_end();
    return unused != NULL;
}

TEST(a_call_outside_the_section_or_in_a_shield_or_of_another_group_is_never_touched)
{
    cede_group *canceled = NEW_GROUP(0), *other = NEW_GROUP(0);
    start_in(other, 2, sleep_in_section, NULL);
    start_in(canceled, 3, enter_and_leave_sections, NULL);
    EVENTUALLY(arrived);
    cede_group_free(canceled);
    cede_group_free(other);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct timespec in_50_ms(void)
{
    int64_t deadline = cede_after(50 * CEDE_MS);
    return (struct timespec){deadline / CEDE_SEC, deadline % CEDE_SEC};
}

static int wait_for_locks(void *unused)
{
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    cede_interruptible_begin();
    arrived = 1;
    assert_int_equal(pthread_mutex_lock(&mutex), 0);
    struct timespec deadline = in_50_ms();
    int result;
    while ((result = pthread_cond_clockwait(&cond, &mutex, CLOCK_MONOTONIC, &deadline)) == 0) continue;
    assert_int_equal(result, ETIMEDOUT);
    assert_int_equal(pthread_mutex_unlock(&mutex), 0);
    cede_interruptible_end();
    return unused != NULL;
}

TEST(waits_for_locks_and_condition_variables_are_left_alone)
{
    cede_group *group = NEW_GROUP(0);
    pthread_mutex_lock(&mutex);
    start_in(group, 1, wait_for_locks, NULL);
    EVENTUALLY(arrived);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, cede_after(30 * CEDE_MS)), -ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
}

TEST(an_unmatched_interruptible_end_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT,
     .prints = "cede_interruptible_end")
{
    cede_interruptible_begin();
    cede_interruptible_end();
    cede_interruptible_end();
}
