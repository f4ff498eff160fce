/* Waiting for child processes. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/callers.h"
#include "tests/filters.h"
#include "tests/io_support.h"

/* The child exits with the byte that it reads from `orders`. */
static pid_t start_child(struct link orders)
{
    pid_t pid = fork();
    if (pid) return OK(pid);
    unsigned char code = 0;
    close(orders.far);
    _exit(read(orders.near, &code, 1) == 1 ? code : 255);
}

static void order_exit(void *orders)
{
    cede_sleep(BRIEFLY);
    send_text(((struct link *)orders)->far, "\7");
}

static void expect_exit(pid_t pid)
{
    int status = -1;
    assert_int_equal(cede_wait_child(pid, &status, patient_deadline()), 0);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 7);
}

static void time_out_and_then_reap(pid_t pid, struct link orders)
{
    int status = -1;
    assert_int_equal(cede_wait_child(pid, &status, CEDE_NOWAIT), -ETIMEDOUT);
    int64_t deadline = cede_after(BRIEFLY);
    assert_int_equal(cede_wait_child(pid, &status, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    assert_int_equal(status, -1);
    cede_wg wg = {0};
    start_task(&wg, order_exit, &orders);
    expect_exit(pid);
    join_tasks(&wg);
    assert_int_equal(cede_wait_child(pid, &status, CEDE_FOREVER), -ECHILD);
}

TEST_EACH_CALLER(a_deadline_leaves_the_child_and_the_next_wait_reaps_it)
{
    struct link orders = link_open(LINK_PIPE);
    int fds = open_fd_count();
    time_out_and_then_reap(start_child(orders), orders);
    assert_int_equal(open_fd_count(), fds);
    link_close(orders);
}

TEST_ANYWHERE(it_works_where_the_kernel_refuses_a_pidfd)
{
    refuse_system_call(SYS_pidfd_open, ANY_ARGUMENTS, 0, ENOSYS);
    struct link orders = link_open(LINK_PIPE);
    time_out_and_then_reap(start_child(orders), orders);
}

TEST_ANYWHERE(a_stop_is_not_an_end_and_a_kill_is)
{
    pid_t pid = start_child(link_open(LINK_PIPE));
    int status;
    OK(kill(pid, SIGSTOP));
    assert_int_equal(cede_wait_child(pid, &status, cede_after(BRIEFLY)), -ETIMEDOUT);
    OK(kill(pid, SIGKILL));
    assert_int_equal(cede_wait_child(pid, &status, patient_deadline()), 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

TEST_ANYWHERE(a_child_that_has_ended_needs_no_wait_and_no_status)
{
    struct link orders = link_open(LINK_PIPE);
    pid_t pid = start_child(orders);
    order_exit(&orders);
    siginfo_t info;
    OK(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT));
    assert_int_equal(cede_wait_child(pid, NULL, CEDE_NOWAIT), 0);
}

static ssize_t make_wait(struct call *call)
{
    return cede_wait_child(call->fd, NULL, call->deadline);
}

TEST(cancellation_leaves_the_child)
{
    struct link orders = link_open(LINK_PIPE);
    struct call call = {.make = make_wait, .fd = start_child(orders), .deadline = CEDE_FOREVER};
    cede_group_free(call_start_in_group(&call));
    assert_int_equal(call_result(&call), -ECANCELED);
    order_exit(&orders);
    expect_exit(call.fd);
}

TEST(of_two_waiters_one_reaps_the_child)
{
    struct link orders = link_open(LINK_PIPE);
    pid_t pid = start_child(orders);
    struct call calls[2] = {{.make = make_wait, .fd = pid, .deadline = patient_deadline()},
                            {.make = make_wait, .fd = pid, .deadline = patient_deadline()}};
    struct crowd crowd = {.kind = CROWD_MIXED};
    for (size_t i = 0; i < COUNT_OF(calls); i++) crowd_start(&crowd, call_make, &calls[i]);
    order_exit(&orders);
    crowd_join(&crowd);
    assert_int_equal(calls[0].result + calls[1].result, -ECHILD);
}

TEST(a_program_that_ignores_sigchld_has_no_status_to_get, .in_task = true)
{
    assert_true(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    struct link orders = link_open(LINK_PIPE);
    pid_t pid = start_child(orders);
    cede_wg wg = {0};
    start_task(&wg, order_exit, &orders);
    assert_int_equal(cede_wait_child(pid, NULL, patient_deadline()), -ECHILD);
    join_tasks(&wg);
}

TEST(waiters_take_no_thread, .procs = 1)
{
    enum { CHILDREN = 40 };
    struct link orders = link_open(LINK_PIPE);
    struct call calls[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) calls[i] = (struct call){.make = make_wait, .fd = start_child(orders)};
    for (int i = 0; i < CHILDREN; i++) OK(cede_go(call_make, &calls[i]));
    for (int i = 0; i < CHILDREN; i++) EVENTUALLY(calls[i].began);
    call_await_waiting(&calls[0]);
    assert_in_range(read_stats().threads, 1, CHILDREN / 2);
    OK(close(orders.far));
    for (int i = 0; i < CHILDREN; i++) assert_int_equal(call_result(&calls[i]), 0);
}

TEST_ANYWHERE(only_a_child_can_be_waited_for, .procs = 1)
{
    errno = EDOM;
    assert_int_equal(cede_wait_child(0, NULL, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_wait_child(-1, NULL, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_wait_child(getpid(), NULL, CEDE_FOREVER), -ECHILD);
    assert_int_equal(errno, EDOM);
}
