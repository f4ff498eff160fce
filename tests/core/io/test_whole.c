/* Each call moves its bytes as the blocking system call does: in one piece, and all of them. */
#include <fcntl.h>
#include <limits.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "tests/filters.h"
#include "tests/io_support.h"

/* As on a kernel where no file but a socket can be asked not to block. */
static void go_without_nowait(void)
{
    test_needs_native("seccomp filters");
    refuse_system_call(SYS_preadv2, ANY_ARGUMENTS, 0, EOPNOTSUPP);
    refuse_system_call(SYS_pwritev2, ANY_ARGUMENTS, 0, EOPNOTSUPP);
}

/* ---- Messages are not cut ---- */

static int open_tun(struct ifreq *device)
{
    enter_private_network();
    int fd = open("/dev/net/tun", O_RDWR);
    *device = (struct ifreq){.ifr_name = "tun0", .ifr_flags = IFF_TUN | IFF_NO_PI};
    if (fd < 0 || ioctl(fd, TUNSETIFF, device) != 0) test_skip("TUN devices");
    int control = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(ioctl(control, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "tun0", .ifr_flags = IFF_UP}));
    OK(close(control));
    return fd;
}

/* Every byte of the packet could begin one, so the device would accept any piece of it. */
TEST(a_packet_goes_to_a_device_in_one_write, .procs = 1)
{
    struct ifreq device;
    int tun = open_tun(&device);
    go_without_nowait();
    int tap = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP));
    if (tap < 0) test_skip("packet sockets");
    char packet[1400], seen[2000];
    memset(packet, 0x45, sizeof packet);
    struct iovec parts[] = {{packet, 20}, {packet + 20, sizeof packet - 20}};
    for (int flags = 0; flags <= O_NONBLOCK; flags += O_NONBLOCK) {
        OK(fcntl(tun, F_SETFL, flags));
        assert_int_equal(cede_write(tun, packet, sizeof packet, patient_deadline()), sizeof packet);
        assert_int_equal(cede_writev(tun, parts, COUNT_OF(parts), patient_deadline()), sizeof packet);
        for (int i = 0; i < 2; i++)
            assert_int_equal(cede_read(tap, seen, sizeof seen, patient_deadline()), sizeof packet);
    }
}

/* A pipe in packet mode shows where each system call ended. */
TEST(a_short_vectored_write_to_a_pipe_is_atomic, .procs = 1)
{
    go_without_nowait();
    static struct iovec letters[2 * IOV_MAX];
    for (size_t i = 0; i < COUNT_OF(letters); i++) letters[i] = (struct iovec){"x", 1};
    for (int flags = 0; flags <= O_NONBLOCK; flags += O_NONBLOCK) {
        int ends[2];
        if (pipe2(ends, O_DIRECT | flags) != 0) test_skip("pipes in packet mode");
        size_t counts[] = {3, COUNT_OF(letters)};
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            char line[PIPE_BUF];
            assert_int_equal(cede_writev(ends[1], letters, counts[i], patient_deadline()), counts[i]);
            assert_int_equal(cede_read(ends[0], line, sizeof line, patient_deadline()), counts[i]);
        }
    }
}

TEST_ANYWHERE(any_number_of_buffers_make_one_datagram)
{
    static struct iovec words[2 * IOV_MAX];
    static char seen[COUNT_OF(words) * 4 + 1];
    for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = (struct iovec){i % 2 ? "word" : "WORD", 4};
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    assert_int_equal(cede_writev(ends[1], words, COUNT_OF(words), patient_deadline()), sizeof seen - 1);
    assert_int_equal(cede_read(ends[0], seen, sizeof seen, patient_deadline()), sizeof seen - 1);
    assert_string_equal(seen + sizeof seen - 9, "WORDword");
}

/* ---- Writers that share a stream ---- */

enum { WRITERS = 8, MESSAGE = 300 << 10 };

/* The message is data[0], repeated. Which of the three calls sends it depends on that too. */
static ssize_t make_message(struct call *call)
{
    char *message = memset(malloc(MESSAGE), call->data[0], MESSAGE);
    struct iovec halves[] = {{message, MESSAGE / 2}, {message + MESSAGE / 2, MESSAGE / 2}};
    ssize_t result = -ENOTSOCK;
    if (call->data[0] % 3 == 0)
        result = cede_sendmsg(call->fd, &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0, call->deadline);
    if (call->data[0] % 3 == 1) result = cede_writev(call->fd, halves, 2, call->deadline);
    if (result == -ENOTSOCK) result = cede_write(call->fd, message, MESSAGE, call->deadline);
    free(message);
    return result;
}

/* Gives the byte that the next message repeats. */
static int expect_message(int fd)
{
    static char message[MESSAGE];
    assert_int_equal(cede_read_full(fd, message, MESSAGE, patient_deadline()), MESSAGE);
    assert_int_equal(memcmp(message, message + 1, MESSAGE - 1), 0);
    return message[0];
}

static struct link open_narrow(int kind)
{
    struct link link = link_open(kind);
    setsockopt(link.far, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
    return link;
}

TEST(writes_that_share_a_stream_do_not_interleave, .also_movable = true, .seconds = 120)
{
    FOR_EACH_CROWD(crowd) for (int kind = 0; kind < LINK_KINDS; kind++)
    {
        struct link link = open_narrow(kind);
        struct call writers[WRITERS];
        for (int i = 0; i < WRITERS; i++) {
            writers[i] = (struct call){make_message, .fd = link.far, .data = {(char)i}};
            crowd_start(&crowd, call_make, &writers[i]);
        }
        unsigned seen = 0;
        for (int i = 0; i < WRITERS; i++) seen |= 1U << expect_message(link.near);
        crowd_join(&crowd);
        assert_int_equal(seen, (1U << WRITERS) - 1);
        for (int i = 0; i < WRITERS; i++) assert_int_equal(writers[i].result, MESSAGE);
        link_close(link);
    }
}

TEST(a_writer_that_gives_up_its_place_writes_nothing_and_holds_up_nobody)
{
    struct link link = open_narrow(LINK_SOCKET_PAIR);
    struct crowd crowd = {.kind = CROWD_MIXED};
    struct call first = {make_message, .fd = link.far, .data = {1}}, last = {make_message, .fd = link.far, .data = {2}};
    struct call cancelled = {make_write, .fd = link.far};
    call_start(&crowd, &first);
    cede_group *group = call_start_in_group(&cancelled);
    call_start(&crowd, &last);
    assert_int_equal(cede_write(link.far, "x", 1, cede_after(BRIEFLY)), -ETIMEDOUT);
    assert_int_equal(cede_write(link.far, "x", 1, CEDE_NOWAIT), -ETIMEDOUT);
    cede_group_free(group);
    assert_int_equal(cancelled.result, -ECANCELED);
    assert_int_equal(expect_message(link.near), 1);
    assert_int_equal(expect_message(link.near), 2);
    crowd_join(&crowd);
    assert_int_equal(cede_write(link.far, "x", 1, CEDE_NOWAIT), 1);
    expect_text(link.near, "x");
}

enum { HURRIED_WRITES = 2000 };

static void write_in_a_hurry(void *fd)
{
    for (int i = 0; i < HURRIED_WRITES; i++) {
        pid_t thread = gettid();
        assert_int_equal(cede_write(*(int *)fd, "x", 1, CEDE_NOWAIT), 1);
        assert_int_equal(gettid(), thread);
    }
}

TEST(writes_that_may_not_wait_succeed_side_by_side_while_there_is_room)
{
    FOR_EACH_CROWD(crowd)
    {
        struct link link = link_open(LINK_PIPE);
        for (int i = 0; i < 4; i++) crowd_start(&crowd, write_in_a_hurry, &link.far);
        crowd_join(&crowd);
        drain(link.near, 4 * HURRIED_WRITES);
        link_close(link);
    }
}

static ssize_t make_datagram(struct call *call)
{
    return cede_write_to(call->fd, "x", 1, call->address, call->deadline);
}

TEST(a_datagram_that_waits_holds_up_none_to_another_address)
{
    struct server full = server_open("unixgram", abstract_name()), idle = server_open("unixgram", abstract_name());
    int filler = OK(cede_dial("unixgram", full.address, patient_deadline()));
    while (cede_write(filler, "x", 1, CEDE_NOWAIT) == 1) continue;
    filler = OK(cede_dial("unixgram", full.address, patient_deadline())); /* the first may have run out of buffer */
    while (cede_write(filler, "x", 1, CEDE_NOWAIT) == 1) continue;
    struct call stuck = {make_datagram, .fd = OK(cede_listen("unixgram", abstract_name())), .address = full.address};
    cede_group *group = call_start_in_group(&stuck);
    assert_int_equal(cede_write_to(stuck.fd, "y", 1, idle.address, CEDE_NOWAIT), 1);
    cede_group_free(group);
}

/* ---- The flags and ancillary data of sendmsg and recvmsg ---- */

union fd_control {
    char room[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
};

static ssize_t make_message_with_fd(struct call *call)
{
    static char data[MESSAGE];
    union fd_control control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){STDERR_FILENO}, sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){data, MESSAGE},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return cede_sendmsg(call->fd, &message, 0, call->deadline);
}

TEST(a_long_message_is_sent_whole_with_its_fd_once)
{
    static char data[MESSAGE];
    struct link link = open_narrow(LINK_SOCKET_PAIR);
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    struct call sender = {make_message_with_fd, .fd = link.far};
    call_start(&crowd, &sender);
    size_t left = MESSAGE;
    for (int receipt = 0; receipt < 2; receipt++) { /* the fd ends the first */
        union fd_control control;
        struct msghdr message = {.msg_iov = &(struct iovec){data, left},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        left -= (size_t)OK(cede_recvmsg(link.near, &message, MSG_WAITALL, patient_deadline()));
        assert_int_equal(message.msg_controllen, receipt ? 0 : sizeof control);
    }
    crowd_join(&crowd);
    assert_int_equal(left, 0);
    assert_int_equal(sender.result, MESSAGE);
}

static ssize_t receive_six(int fd, char *data, int flags, int64_t deadline)
{
    struct iovec parts[] = {{data, 2}, {data + 2, 4}};
    return cede_recvmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, flags, deadline);
}

static ssize_t make_receipt_of_all(struct call *call)
{
    return receive_six(call->fd, call->data, MSG_WAITALL, call->deadline);
}

static ssize_t make_peek_at_all(struct call *call)
{
    return receive_six(call->fd, call->data, MSG_WAITALL | MSG_PEEK, call->deadline);
}

TEST(msg_waitall_waits_for_all_of_a_stream_or_for_its_end)
{
    FOR_EACH_CROWD(crowd) for (int peeks = 0; peeks < 2; peeks++) for (int ends = 0; ends < 2; ends++)
    {
        struct link link = link_open(LINK_TCP);
        struct call receiver = {peeks ? make_peek_at_all : make_receipt_of_all, .fd = link.near};
        send_text(link.far, "abc");
        call_start(&crowd, &receiver);
        if (ends)
            OK(shutdown(link.far, SHUT_WR));
        else
            send_text(link.far, "defg");
        crowd_join(&crowd);
        assert_int_equal(receiver.result, ends ? 3 : 6);
        assert_string_equal(receiver.data, ends ? "abc" : "abcdef");
        link_close(link);
    }
}

TEST_ANYWHERE(recvmsg_waits_neither_for_a_second_datagram_nor_for_the_error_queue)
{
    char data[8];
    struct server server = server_open("udp", "127.0.0.1:0");
    send_text(OK(cede_dial("udp", server.address, patient_deadline())), "abc");
    assert_int_equal(receive_six(server.fd, data, MSG_WAITALL, CEDE_FOREVER), 3);
    assert_int_equal(receive_six(server.fd, data, MSG_ERRQUEUE, CEDE_FOREVER), -EAGAIN);
}

TEST(a_fast_open_send_waits_for_the_handshake, .procs = 1)
{
    set_network_option("ipv4/tcp_fastopen", "1");
    struct server server = server_open("tcp", "127.0.0.1:0");
    struct sockaddr_in to;
    OK(getsockname(server.fd, (struct sockaddr *)&to, &(socklen_t){sizeof to}));
    struct msghdr message = {
        .msg_name = &to, .msg_namelen = sizeof to, .msg_iov = &(struct iovec){"hello", 5}, .msg_iovlen = 1};
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    assert_int_equal(cede_sendmsg(fd, &message, MSG_FASTOPEN, patient_deadline()), 5);
    expect_text(OK(cede_accept(server.fd, patient_deadline())), "hello");
}

/* ---- Reads that poll knows nothing of ---- */

TEST_ANYWHERE(a_fifo_that_has_had_no_writer_is_at_its_end)
{
    const char *path = scratch_path("fifo");
    OK(mkfifo(path, 0600));
    int fd = OK(open(path, O_RDONLY | O_NONBLOCK));
    assert_int_equal(cede_read(fd, &(char){0}, 1, patient_deadline()), 0);
    OK(fcntl(fd, F_SETFL, 0));
    assert_int_equal(cede_read(fd, &(char){0}, 1, patient_deadline()), 0);
}

TEST(a_file_that_cannot_be_read_says_so_at_once, .procs = 1)
{
    go_without_nowait();
    assert_int_equal(cede_read(OK(epoll_create1(0)), &(char){0}, 1, patient_deadline()), -EINVAL);
    assert_int_equal(cede_read(link_open(LINK_PIPE).far, &(char){0}, 0, patient_deadline()), -EBADF);
}

TEST(a_read_of_zeros_is_never_short, .procs = 2)
{
    enum { SIZE = 32 << 20 };
    char *data = malloc(SIZE);
    int zero = OK(open("/dev/zero", O_RDONLY));
    struct spinners *rivals = spinners_start(2);
    for (int i = 0; i < 20; i++) assert_int_equal(cede_read(zero, data, SIZE, patient_deadline()), SIZE);
    spinners_stop(rivals);
    free(data);
}
