/* Many calls at once: an fd's event wakes few of its readers, yet reaches all that it has something for. */
#include <sys/socket.h>

#include "tests/filters.h"
#include "tests/io_support.h"
#include "tests/tenants.h"

enum { READERS = 200 };

static int shared_fd;
static atomic_int begun, served;

static void start_and_await(cede_wg *tasks, int count, cede_fn *fn)
{
    begun = served = 0;
    for (int i = 0; i < count; i++) start_task(tasks, fn, NULL);
    EVENTUALLY(begun == count);
    call_await_waiting(&(struct call){.began = true});
}

static void read_until_closed(void *unused)
{
    (void)unused;
    begun++;
    for (char byte; cede_read(shared_fd, &byte, 1, CEDE_FOREVER) == 1;) served++;
}

static void read_one_byte(void *unused)
{
    (void)unused;
    begun++;
    assert_int_equal(cede_read(shared_fd, &(char){0}, 1, patient_deadline()), 1);
}

static uint64_t wakes_so_far(void)
{
    cede_stats stats = read_stats();
    uint64_t wakes = 0;
    for (size_t i = 0; i < COUNT_OF(stats.delays); i++) wakes += stats.delays[i];
    return wakes;
}

TEST(a_message_wakes_few_of_many_readers)
{
    enum { MESSAGES = 50 };
    for (int kind = 0; kind <= LINK_PIPE; kind++) {
        struct link link = link_open(kind);
        shared_fd = link.near;
        cede_wg readers = {0};
        start_and_await(&readers, READERS, read_until_closed);
        uint64_t before = wakes_so_far();
        for (int i = 1; i <= MESSAGES; i++) {
            send_text(link.far, "m");
            EVENTUALLY(served == i);
        }
        assert_in_range(wakes_so_far() - before, 1, MESSAGES * READERS / 8);
        link_close(link);
        join_tasks(&readers);
    }
}

TEST(one_event_reaches_a_whole_crowd, .also_movable = true)
{
    static const char bytes[READERS];
    for (int kind = 0; kind <= LINK_PIPE; kind++) {
        struct link link = link_open(kind);
        shared_fd = link.near;
        cede_wg readers = {0};
        start_and_await(&readers, READERS, read_one_byte);
        assert_int_equal(cede_write(link.far, bytes, sizeof bytes, patient_deadline()), sizeof bytes);
        join_tasks(&readers);
        link_close(link);
    }
}

/* A shutdown, unlike a hang-up, is an ordinary event. */
TEST(the_end_of_a_stream_reaches_every_reader)
{
    struct link link = link_open(LINK_TCP);
    shared_fd = link.near;
    cede_wg readers = {0};
    start_and_await(&readers, READERS, read_until_closed);
    OK(shutdown(link.far, SHUT_WR));
    join_tasks(&readers);
}

TEST(a_reader_that_is_cancelled_after_its_wake_passes_the_event_on, .procs = 1, .in_task = true)
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    struct call first = {make_read, .fd = link.near}, second = {make_read, .fd = link.near};
    cede_group *group = call_start_in_group(&first);
    call_start(&crowd, &second);
    cede_preempt_off();
    assert_int_equal(write(link.far, "x", 1), 1);
    compute_for(20 * CEDE_MS);
    cede_group_cancel(group);
    cede_preempt_on();
    cede_group_free(group);
    if (first.result == 1) send_text(link.far, "y"); /* it was given the P after all */
    crowd_join(&crowd);
    assert_int_equal(second.result, 1);
}

static ssize_t make_peek_at_all(struct call *call)
{
    struct msghdr message = {.msg_iov = &(struct iovec){call->data, sizeof call->data}, .msg_iovlen = 1};
    return cede_recvmsg(call->fd, &message, MSG_PEEK | MSG_WAITALL, call->deadline);
}

/* A wait that has just begun ends by itself in a moment, to check its registration. */
static void start_and_settle(struct crowd *crowd, struct call *call)
{
    call_start(crowd, call);
    cede_sleep(3 * BRIEFLY);
}

TEST(a_reader_that_wants_more_than_has_come_passes_the_event_on)
{
    FOR_EACH_CROWD(crowd)
    {
        struct link link = link_open(LINK_TCP);
        struct call peek = {make_peek_at_all, .fd = link.near, .deadline = CEDE_FOREVER};
        struct call reader = {make_read, .fd = link.near};
        start_and_settle(&crowd, &peek);
        start_and_settle(&crowd, &reader);
        send_text(link.far, "x");
        assert_int_equal(call_result(&reader), 1);
        link_close(link);
        crowd_join(&crowd);
    }
}

static int read_in_group(void *unused)
{
    read_one_byte(unused);
    return 0;
}

static int overspend(void *group)
{
    cede_preempt_off();
    OK(cede_group_set_cpu_limit(group, 0.0001));
    compute_for(20 * CEDE_MS);
    served++;
    cede_preempt_on();
    return 0;
}

TEST(nobody_waits_behind_a_reader_whose_group_is_over_its_limit)
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    shared_fd = link.near;
    cede_group *group = NEW_GROUP(.weight = 100);
    start_in(group, 1, read_in_group, NULL);
    EVENTUALLY(begun);
    cede_sleep(4 * BRIEFLY);
    cede_wg other = {0};
    start_and_await(&other, 1, read_one_byte);
    start_in(group, 1, overspend, group);
    EVENTUALLY(served);
    cede_sleep(BRIEFLY);
    send_text(link.far, "ab");
    join_tasks(&other);
    OK(cede_group_set_cpu_limit(group, 0));
    OK(cede_group_wait(group, patient_deadline()));
    cede_group_free(group);
}

static atomic_bool is_over;

static void come_and_go(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    for (char byte; !is_over; cede_sleep(50 * CEDE_US))
        if (cede_read(shared_fd, &byte, 1, random_deadline(&random)) == 1) served++;
}

TEST(readers_that_give_up_take_no_event_with_them)
{
    enum { ROUNDS = 40, PATIENT = 8, HASTY = 4 };
    struct link link = link_open(LINK_SOCKET_PAIR);
    shared_fd = link.near;
    for (int round = 0; round < ROUNDS; round++) {
        struct crowd hasty = {.kind = CROWD_MIXED};
        cede_wg patient = {0};
        is_over = false;
        served = 0;
        for (int i = 0; i < HASTY; i++) crowd_start(&hasty, come_and_go, (void *)(intptr_t)(round * HASTY + i));
        for (int i = 0; i < PATIENT; i++) start_task(&patient, read_one_byte, NULL);
        for (int i = 0; i < PATIENT; i++, cede_sleep(50 * CEDE_US)) send_text(link.far, "m");
        is_over = true;
        crowd_join(&hasty);
        while (served--) send_text(link.far, "m");
        join_tasks(&patient);
    }
}

/* ---- Making fds ---- */

static struct server server;

static void dial(void *network)
{
    begun++;
    OK(cede_close(OK(cede_dial(network, server.address, patient_deadline()))));
}

static void expect_few_threads_to_dial(char *network)
{
    intercept_system_call(SYS_socket, hold_call);
    server = server_open(network, "127.0.0.1:0");
    calls_are_held = true; /* as while the kernel grows the fd table */
    cede_wg dials = {0};
    for (int i = 0; i < 100; i++) start_task(&dials, dial, network);
    EVENTUALLY(begun == 100);
    assert_in_range(status_field("Threads"), 1, 30);
    calls_are_held = false;
    join_tasks(&dials);
}

TEST(tcp_dials_take_few_threads_while_the_kernel_grows_the_fd_table, .procs = 2)
{
    expect_few_threads_to_dial("tcp");
}

TEST(udp_dials_take_few_threads_while_the_kernel_grows_the_fd_table, .procs = 1)
{
    expect_few_threads_to_dial("udp");
}
