/* Every call that waits on an fd ends in the same ways: at its deadline, by cancellation, or by cede_close. */
#include <fcntl.h>
#include <stdio.h>

#include "tests/io_support.h"

/* ---- Things to wait on: each fills in the fd, and the address ---- */

static struct server server;

static void on_idle_tcp(struct call *call)
{
    call->fd = link_open(LINK_TCP).near;
}

static void on_idle_pipe(struct call *call)
{
    call->fd = link_open(LINK_PIPE).near;
}

static void on_idle_pty(struct call *call)
{
    call->fd = link_open(LINK_PTY).near;
}

static void on_full_socket(struct call *call)
{
    fill(call->fd = link_open(LINK_SOCKET_PAIR).far);
}

static void on_full_pipe(struct call *call)
{
    fill(call->fd = link_open(LINK_PIPE).far);
}

/* A write that never ends is ahead of the call. */
static void behind_another_write(struct call *call)
{
    static struct crowd crowd = {.kind = CROWD_OF_TASKS};
    static struct call ahead[2];
    on_full_socket(call);
    struct call *writer = &ahead[crowd.started];
    *writer = (struct call){make_write, .fd = call->fd, .deadline = CEDE_FOREVER};
    call_start(&crowd, writer);
}

static void on_regular_file(struct call *call)
{
    call->fd = OK(open(scratch_path("file"), O_RDWR | O_CREAT, 0600));
}

static void on_listener(struct call *call)
{
    call->fd = OK(cede_listen("tcp", "127.0.0.1:0"));
}

static void on_blocking_listener(struct call *call)
{
    on_listener(call);
    OK(fcntl(call->fd, F_SETFL, 0));
}

static void on_idle_udp(struct call *call)
{
    call->fd = OK(cede_listen("udp", "127.0.0.1:0"));
}

static void on_full_mailbox(struct call *call)
{
    server = server_open("unixgram", abstract_name());
    call->address = server.address;
    call->fd = OK(cede_listen("unixgram", abstract_name()));
    while (cede_write_to(call->fd, "x", 1, call->address, CEDE_NOWAIT) == 1) continue;
}

static void on_full_backlog(struct call *call, const char *network)
{
    server = server_open_full(network);
    call->address = server.address;
    call->fd = -1;
}

static void on_full_tcp_backlog(struct call *call)
{
    on_full_backlog(call, "tcp");
}

static void on_full_unix_backlog(struct call *call)
{
    on_full_backlog(call, "unix");
}

/* ---- Calls ---- */

static ssize_t make_read_full(struct call *call)
{
    return cede_read_full(call->fd, call->data, sizeof call->data, call->deadline);
}

static ssize_t make_writev(struct call *call)
{
    return cede_writev(call->fd, (struct iovec[]){{"a", 1}, {"b", 1}}, 2, call->deadline);
}

static ssize_t make_wait_fd(struct call *call)
{
    return cede_wait_fd(call->fd, POLLIN, call->deadline);
}

static ssize_t make_wait_for_urgent_data(struct call *call)
{
    return cede_wait_fd(call->fd, POLLPRI, call->deadline);
}

static ssize_t make_recvmsg_of_all(struct call *call)
{
    struct msghdr message = {.msg_iov = &(struct iovec){call->data, sizeof call->data}, .msg_iovlen = 1};
    return cede_recvmsg(call->fd, &message, MSG_WAITALL, call->deadline);
}

static ssize_t make_poll(struct call *call)
{
    return cede_poll((struct pollfd[]){{.fd = -1}, {call->fd, POLLIN, 0}}, 2, call->deadline);
}

static ssize_t make_sendmsg(struct call *call)
{
    return cede_sendmsg(call->fd, &(struct msghdr){.msg_iov = &(struct iovec){"a", 1}, .msg_iovlen = 1}, 0,
                        call->deadline);
}

static ssize_t make_read_from(struct call *call)
{
    return cede_read_from(call->fd, call->data, sizeof call->data, NULL, call->deadline);
}

static ssize_t make_write_to(struct call *call)
{
    return cede_write_to(call->fd, "x", 1, call->address, call->deadline);
}

#define WAIT(call, thing)                                                                                              \
    {                                                                                                                  \
#call " " #thing, make_##call, thing                                                                           \
    }

static const struct wait {
    const char *name;
    ssize_t (*make)(struct call *call);
    void (*prepare)(struct call *call);
} waits[] = {
    WAIT(read, on_idle_tcp),
    WAIT(read, on_idle_pipe),
    WAIT(read, on_idle_pty),
    WAIT(read_full, on_idle_tcp),
    WAIT(write, on_full_socket),
    WAIT(write, on_full_pipe),
    WAIT(write, behind_another_write),
    WAIT(writev, on_full_socket),
    WAIT(wait_fd, on_idle_pipe),
    WAIT(wait_for_urgent_data, on_regular_file),
    WAIT(recvmsg_of_all, on_idle_tcp),
    WAIT(poll, on_idle_tcp),
    WAIT(accept, on_listener),
    WAIT(accept, on_blocking_listener),
    WAIT(read_from, on_idle_udp),
    WAIT(sendmsg, on_full_socket),
    WAIT(write_to, on_full_mailbox),
    WAIT(dial, on_full_tcp_backlog),
    WAIT(unix_dial, on_full_unix_backlog),
};

/* The last three fill a queue by the limits that Linux has. */
static size_t wait_count(void)
{
    return COUNT_OF(waits) - (test_on_gvisor() ? 3 : 0);
}

#define FOR_EACH_WAIT(wait) for (const struct wait *(wait) = waits; (wait) < waits + wait_count(); (wait)++)

static void prepare(const struct wait *wait, struct call *call)
{
    (void)fprintf(stderr, "%s\n", wait->name); /* shown if the case fails */
    *call = (struct call){.make = wait->make};
    wait->prepare(call);
}

TEST_ANYWHERE(every_wait_ends_at_its_deadline_and_leaks_no_fd)
{
    FOR_EACH_WAIT(wait)
    {
        struct call call;
        prepare(wait, &call);
        int fds = open_fd_count();
        assert_int_equal(call.make(&call), -ETIMEDOUT); /* with CEDE_NOWAIT */
        int64_t deadlines[] = {cede_after(BRIEFLY), 1, -1, INT64_MIN};
        for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
            call.deadline = deadlines[i];
            call_make(&call);
            assert_int_equal(call.result, -ETIMEDOUT);
            assert_true(cede_now() >= call.deadline);
        }
        assert_int_equal(open_fd_count(), fds);
    }
}

TEST(every_wait_ends_when_its_group_is_cancelled_and_leaks_no_fd)
{
    FOR_EACH_WAIT(wait)
    {
        struct call call;
        prepare(wait, &call);
        call.deadline = CEDE_FOREVER;
        int fds = open_fd_count();
        cede_group_free(call_start_in_group(&call));
        assert_int_equal(call.result, -ECANCELED);
        assert_int_equal(open_fd_count(), fds);
    }
}

TEST(every_wait_ends_when_its_fd_is_closed)
{
    FOR_EACH_WAIT(wait)
    {
        struct crowd crowd = {.kind = CROWD_MIXED};
        struct call calls[2];
        prepare(wait, &calls[0]);
        if (calls[0].fd < 0) continue; /* a dial's fd is its own */
        calls[1] = (struct call){wait->make, .fd = calls[0].fd, .address = calls[0].address};
        for (size_t i = 0; i < COUNT_OF(calls); i++) call_start(&crowd, &calls[i]);
        OK(cede_close(calls[0].fd));
        crowd_join(&crowd);
        for (size_t i = 0; i < COUNT_OF(calls); i++) assert_int_equal(calls[i].result, -EBADF);
    }
}

TEST(no_wait_spins)
{
    static struct call calls[COUNT_OF(waits)];
    static struct server servers[COUNT_OF(waits)];
    struct crowd crowd = {.kind = CROWD_MIXED};
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        prepare(&waits[i], &calls[i]);
        servers[i] = server;
        calls[i].address = servers[i].address;
    }
    int64_t before = process_cpu_ns(), deadline = cede_after(200 * CEDE_MS);
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        calls[i].deadline = deadline;
        crowd_start(&crowd, call_make, &calls[i]);
    }
    crowd_join(&crowd);
    assert_in_range(process_cpu_ns() - before, 0, 60 * CEDE_MS);
}

static int use_ready_fds_while_cancelled(void *group)
{
    char byte;
    struct link link = link_open(LINK_TCP);
    struct server idle = server_open("tcp", "127.0.0.1:0");
    send_text(link.far, "ab");
    OK(cede_wait_fd(link.near, POLLIN, patient_deadline()));
    cede_group_cancel(group);

    assert_int_equal(cede_read(link.near, &byte, 1, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_write(link.near, "x", 1, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_wait_fd(link.near, POLLIN, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_dial("tcp", idle.address, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_accept(idle.fd, CEDE_NOWAIT), -ETIMEDOUT);
    assert_int_equal(cede_read(link.far, &byte, 1, CEDE_NOWAIT), -ETIMEDOUT);

    assert_int_equal(cede_read(link.near, &byte, 1, CEDE_NOWAIT), 1);
    assert_int_equal(byte, 'a');
    cede_shield_begin();
    expect_text(link.near, "b");
    cede_shield_end();
    OK(cede_listen("tcp", "localhost:0"));
    link_close(link);
    return 0;
}

TEST(a_cancelled_call_does_nothing_even_if_the_fd_is_ready)
{
    cede_group *group = cede_group_new(NULL);
    OK(cede_group_go(group, use_ready_fds_while_cancelled, group, CEDE_FOREVER));
    OK(cede_group_wait(group, patient_deadline()));
    cede_group_free(group);
}
