/* What cancellation does to a task's calls. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/callers.h"

/* ---- Every cancellable call, with nothing else to end it ---- */

static struct {
    cede_chan *chan;
    cede_group *full_group;
    int stream[2]; /* the first has nothing to read and no room to write */
    int quiet_listener, datagrams;
    char busy_listener[CEDE_ADDRESS_MAX], full_mailbox[CEDE_ADDRESS_MAX];
} stuck;

static int listen_privately(const char *network, char address[CEDE_ADDRESS_MAX])
{
    static int count;
    (void)snprintf(address, CEDE_ADDRESS_MAX, "@cede-test-cancel-%d-%d", getpid(), count++);
    int fd = cede_listen(network, address);
    assert_true(fd >= 0);
    return fd;
}

static void get_everything_stuck(void)
{
    static char filler[4096], address[CEDE_ADDRESS_MAX];
    stuck.chan = new_chan(0, 0);
    stuck.full_group = new_group(1, 0);
    start_in_group(stuck.full_group, sleep_until_canceled, NULL);

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stuck.stream), 0);
    while (cede_write(stuck.stream[0], filler, sizeof filler, CEDE_NOWAIT) > 0) continue;

    stuck.quiet_listener = listen_privately("unix", address);
    assert_int_equal(listen(listen_privately("unix", stuck.busy_listener), 0), 0);
    while (cede_dial("unix", stuck.busy_listener, CEDE_NOWAIT) >= 0) continue;

    stuck.datagrams = listen_privately("unixgram", address);
    listen_privately("unixgram", stuck.full_mailbox);
    while (cede_write_to(stuck.datagrams, filler, 1, stuck.full_mailbox, CEDE_NOWAIT) > 0) continue;
}

static int wait_for_signal(int64_t deadline)
{
    static cede_cond cond;
    static cede_mutex mutex;
    cede_mutex_lock(&mutex);
    int result = cede_cond_wait(&cond, &mutex, deadline);
    cede_mutex_unlock(&mutex);
    return result;
}

enum { SLEEPS = 2, CANCELLABLE_CALLS = 20 };

static ssize_t make_call(intptr_t which, int64_t deadline)
{
    char byte = 0;
    struct iovec buffer = {&byte, 1};
    struct msghdr message = {.msg_iov = &buffer, .msg_iovlen = 1};
    int fd = stuck.stream[0];
    // clang-format off
    switch (which) {
    case 0: return cede_sleep(deadline - cede_now());
    case 1: return cede_sleep_until(deadline);
    case 2: return wait_for_signal(deadline);
    case 3: return cede_chan_recv(stuck.chan, NULL, deadline);
    case 4: return cede_chan_send(stuck.chan, NULL, deadline);
    case 5: return cede_select(&(cede_case){.chan = stuck.chan, .op = CEDE_RECV}, 1, deadline);
    case 6: return cede_select(NULL, 0, deadline);
    case 7: return cede_group_go(stuck.full_group, sleep_until_canceled, NULL, deadline);
    case 8: return cede_read(fd, &byte, 1, deadline);
    case 9: return cede_read_full(fd, &byte, 1, deadline);
    case 10: return cede_write(fd, &byte, 1, deadline);
    case 11: return cede_writev(fd, &buffer, 1, deadline);
    case 12: return cede_wait_fd(fd, POLLIN | POLLOUT, deadline);
    case 13: return cede_poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, deadline);
    case 14: return cede_recvmsg(fd, &message, 0, deadline);
    case 15: return cede_sendmsg(fd, &message, 0, deadline);
    case 16: return cede_accept(stuck.quiet_listener, deadline);
    case 17: return cede_dial("unix", stuck.busy_listener, deadline);
    case 18: return cede_read_from(stuck.datagrams, &byte, 1, NULL, deadline);
    default: return cede_write_to(stuck.datagrams, &byte, 1, stuck.full_mailbox, deadline);
    }
    // clang-format on
}

static void assert_call_gives(intptr_t which, int64_t deadline, int expected)
{
    ssize_t result = make_call(which, deadline);
    if (result != expected) fail_msg("call %d gave %d, not %d", (int)which, (int)result, expected);
}

static int be_canceled_in_call(void *arg)
{
    intptr_t which = (intptr_t)arg / 2, locked = (intptr_t)arg % 2;
    if (locked) cede_lock_thread();
    assert_call_gives(which, CEDE_FOREVER, -ECANCELED);
    assert_call_gives(which, patient_deadline(), -ECANCELED);
    cede_shield_begin();
    assert_call_gives(which, cede_after(200 * CEDE_US), which < SLEEPS ? 0 : -ETIMEDOUT);
    cede_shield_end();
    assert_call_gives(which, CEDE_FOREVER, -ECANCELED);
    return locked ? cede_unlock_thread() : 0;
}

TEST(every_cancellable_call_ends_and_stays_cancelled_except_in_a_shield)
{
    get_everything_stuck();
    for (intptr_t i = 0; i < 2 * CANCELLABLE_CALLS; i++) {
        cede_group *group = new_group(0, 0);
        start_in_group(group, be_canceled_in_call, (void *)i);
        assert_int_equal(cede_group_wait(group, cede_after(2 * CEDE_MS)), -ETIMEDOUT);
        cede_group_cancel(group);
        finish_group(group, 0);
    }
}

/* ---- In a task that is already cancelled ---- */

static int call_once_canceled(void *body)
{
    sleep_until_canceled(NULL);
    call_body(body);
    return 0;
}

static void run_canceled(void (*body)(void))
{
    cede_group *group = new_group(0, 0);
    start_in_group(group, call_once_canceled, &body);
    cede_group_cancel(group);
    finish_group(group, 0);
}

static void use_what_is_ready(void)
{
    cede_chan *chan = new_chan(0, 3);
    cede_case send = {.chan = chan, .op = CEDE_SEND};
    assert_int_equal(cede_chan_send(chan, NULL, CEDE_NOWAIT), 0);
    assert_int_equal(cede_select(&send, 1, CEDE_NOWAIT), 0);
    assert_int_equal(cede_chan_send(chan, NULL, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_select(&send, 1, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_FOREVER), -ECANCELED);
    for (int i = 0; i < 3; i++) assert_int_equal(cede_chan_recv(chan, NULL, CEDE_NOWAIT), i < 2 ? 0 : -ETIMEDOUT);
    cede_chan_free(chan);

    int ends[2];
    char text[4];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(cede_write(ends[1], "a", 1, CEDE_NOWAIT), 1);
    assert_int_equal(cede_write(ends[1], "b", 1, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_read(ends[0], text, sizeof text, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_read(ends[0], text, sizeof text, CEDE_NOWAIT), 1);
}

TEST(a_call_that_could_go_ahead_does_so_only_with_nowait)
{
    run_canceled(use_what_is_ready);
}

static cede_mutex mutex;
static cede_rwlock written, being_read;
static cede_wg countdown;
static atomic_int released;

/* It is started with cede_go, and so is in no group. */
static void release_in_turn(void *unused)
{
    (void)unused;
    assert_false(cede_canceled());
    assert_null(cede_cancel_chan());
    for (int step = 1; step <= 4; step++) {
        assert_int_equal(cede_sleep(2 * CEDE_MS), 0);
        released = step;
        if (step == 1) cede_mutex_unlock(&mutex);
        if (step == 2) cede_rwlock_unlock(&written);
        if (step == 3) cede_rwlock_unlock(&being_read);
        if (step == 4) cede_wg_done(&countdown);
    }
}

static int sleep_briefly(void *unused)
{
    (void)unused;
    return cede_sleep(2 * CEDE_MS);
}

static void lock_and_join(void)
{
    cede_mutex_lock(&mutex);
    cede_rwlock_wrlock(&written);
    cede_rwlock_rdlock(&being_read);
    cede_wg_add(&countdown, 1);
    assert_int_equal(cede_go(release_in_turn, NULL), 0);
    cede_mutex_lock(&mutex);
    assert_true(released >= 1);
    cede_rwlock_rdlock(&written);
    assert_true(released >= 2);
    cede_rwlock_wrlock(&being_read);
    assert_true(released >= 3);
    assert_int_equal(cede_wg_wait(&countdown, CEDE_FOREVER), 0);
    assert_int_equal(released, 4);

    atomic_int calls = 0;
    assert_int_equal(cede_once_do(&(cede_once){0}, count_one, &calls), 0);
    assert_int_equal(cede_run(count_one, &calls), 0);
    assert_int_equal(calls, 2);

    cede_shield_begin();
    cede_group *apart = new_group(0, 0);
    cede_shield_end();
    start_in_group(apart, sleep_briefly, NULL);
    finish_group(apart, 0);
}

TEST(taking_a_lock_and_joining_still_wait)
{
    run_canceled(lock_and_join);
}

static void nest_shields(void)
{
    for (int i = 0; i < 3; i++) cede_shield_begin();
    for (int i = 0; i < 3; i++) {
        assert_false(cede_canceled());
        assert_null(cede_cancel_chan());
        assert_int_equal(cede_sleep(CEDE_US), 0);
        cede_shield_end();
    }
    assert_true(cede_canceled());
    assert_non_null(cede_cancel_chan());
}

TEST(shields_nest)
{
    run_canceled(nest_shields);
}

/* ---- Noticing ---- */

static int receive_in_shield(void *chan)
{
    cede_shield_begin();
    int result = cede_chan_recv(chan, NULL, CEDE_FOREVER);
    cede_shield_end();
    assert_true(cede_canceled());
    return result;
}

TEST_EACH_CALLER(a_wait_in_a_shield_outlasts_the_cancellation)
{
    cede_chan *chan = new_chan(0, 0);
    cede_group *group = new_group(0, 0);
    start_in_group(group, receive_in_shield, chan);
    cede_sleep(2 * CEDE_MS);
    cede_group_cancel(group);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, cede_after(2 * CEDE_MS)), -ETIMEDOUT);
    assert_int_equal(cede_chan_send(chan, NULL, patient_deadline()), 0);
    finish_group(group, 0);
    cede_chan_free(chan);
}

static atomic_int polling, finished;

static int poll_then_finish_work(void *unused)
{
    (void)unused;
    assert_false(cede_canceled());
    polling++;
    while (!cede_canceled()) continue;
    compute_for(2 * CEDE_MS);
    cede_yield();
    finished++;
    return 0;
}

TEST_EACH_CALLER(a_task_that_computes_can_poll_and_is_never_stopped, .also_movable = true)
{
    polling = finished = 0;
    cede_group *group = new_group(0, 0);
    for (int i = 0; i < 3; i++) start_in_group(group, poll_then_finish_work, NULL);
    EVENTUALLY(polling == 3);
    cede_group_cancel(group);
    finish_group(group, 0);
    assert_int_equal(finished, 3);
}

static void select_on_cancellation(void *cancel_chan)
{
    cede_case cases[] = {{.op = CEDE_RECV}, {.chan = cancel_chan, .op = CEDE_RECV}};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(cede_select(cases, COUNT_OF(cases), CEDE_FOREVER), 1);
        assert_int_equal(cases[1].result, -EPIPE);
    }
}

static int select_on_own_cancellation(void *group)
{
    assert_ptr_equal(cede_cancel_chan(), cede_group_cancel_chan(group));
    select_on_cancellation(cede_cancel_chan());
    return 0;
}

TEST(cancellation_can_be_selected_on_from_inside_and_outside)
{
    FOR_EACH_CROWD(crowd)
    {
        cede_group *group = new_group(0, 0);
        for (int i = 0; i < 6; i++) {
            start_in_group(group, select_on_own_cancellation, group);
            crowd_start_varied(&crowd, select_on_cancellation, cede_group_cancel_chan(group));
        }
        assert_int_equal(cede_group_wait(group, cede_after(2 * CEDE_MS)), -ETIMEDOUT);
        cede_group_cancel(group);
        crowd_join(&crowd);
        finish_group(group, 0);
    }
}

TEST_EACH_CALLER(outside_a_group_there_is_no_cancellation, .procs = 1)
{
    cede_shield_begin();
    cede_shield_end();
    assert_false(cede_canceled());
    assert_null(cede_cancel_chan());
}

TEST(ending_no_shield_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT, .prints = "cede_shield_end")
{
    cede_shield_begin();
    cede_shield_end();
    cede_shield_end();
}
