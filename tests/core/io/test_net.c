/* Listening, dialling, accepting and datagrams. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "tests/filters.h"
#include "tests/io_support.h"

static int option_of(int fd, int level, int option)
{
    int value;
    OK(getsockopt(fd, level, option, &value, &(socklen_t){sizeof value}));
    return value;
}

static void expect_cede_flags(int fd)
{
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

static void expect_to_face(int fd, int other)
{
    char local[CEDE_ADDRESS_MAX], peer[CEDE_ADDRESS_MAX];
    OK(cede_local_address(fd, local));
    OK(cede_peer_address(other, peer));
    assert_string_equal(local, peer);
}

static void expect_connection(const struct server *server, const char *network, const char *address)
{
    struct link link = {.far = OK(cede_dial(network, address, patient_deadline()))};
    link.near = OK(cede_accept(server->fd, patient_deadline()));
    for (int side = 0; side < 2; side++, link = (struct link){link.far, link.near}) {
        expect_cede_flags(link.near);
        if (network[0] == 't') assert_true(option_of(link.near, IPPROTO_TCP, TCP_NODELAY));
        expect_to_face(link.near, link.far);
        send_text(link.far, "hello");
        expect_text(link.near, "hello");
    }
    link_close(link);
}

static void expect_service(const char *network, const char *address)
{
    struct server server = server_open(network, address);
    expect_cede_flags(server.fd);
    expect_connection(&server, network, server.address);
    OK(cede_close(server.fd));
}

/* ---- Connections ---- */

TEST_ANYWHERE(ipv4_and_unix_sockets_connect)
{
    expect_service("tcp", "127.0.0.1:0");
    expect_service("tcp4", "127.0.0.1:0");
    expect_service("unix", scratch_path("socket"));
    expect_service("unix", abstract_name());
    expect_service("unixpacket", abstract_name());
}

TEST_ANYWHERE(ipv6_sockets_connect)
{
    need_ipv6();
    expect_service("tcp", "[::1]:0");
    expect_service("tcp6", "[::1]:0");
}

/* expect_connection compares the two ends' texts, so a mapped address must print as IPv4. */
TEST_ANYWHERE(no_host_means_both_ip_versions_unless_the_network_names_one)
{
    set_network_option("ipv6/bindv6only", cede_task_id() ? "1" : "0");
    need_ipv6();
    const char *networks[] = {"tcp", "tcp4", "tcp6"}, *hosts[] = {"", "127.0.0.1", "[::1]"};
    for (int listener = 0; listener < 3; listener++) {
        struct server server = server_open(networks[listener], ":0");
        for (int client = 0; client < 3; client++) {
            if (listener + client == 3) {
                assert_int_equal(cede_dial("tcp", at_port_of(&server, hosts[client]), CEDE_FOREVER), -ECONNREFUSED);
                continue;
            }
            expect_connection(&server, "tcp", at_port_of(&server, hosts[client]));
            expect_connection(&server, networks[client], at_port_of(&server, ""));
        }
        expect_connection(&server, "tcp", server.address);
        OK(cede_close(server.fd));
    }
}

TEST(no_host_works_where_ipv6_is_switched_off, .procs = 1)
{
    set_network_option("ipv6/conf/all/disable_ipv6", "1");
    expect_service("tcp", ":0");
}

TEST(no_host_works_on_a_kernel_without_ipv6, .procs = 1)
{
    enter_private_network();
    refuse_system_call(SYS_socket, 0, AF_INET6, EAFNOSUPPORT);
    expect_service("tcp", ":0");
    assert_string_equal(server_open("udp", ":2000").address, "0.0.0.0:2000");
    assert_int_equal(cede_listen("udp", ":2000"), -EADDRINUSE);
    assert_int_equal(cede_dial("tcp", ":2000", patient_deadline()), -ECONNREFUSED);
    assert_int_equal(cede_listen("tcp6", ":0"), -EAFNOSUPPORT);
}

TEST(a_server_restarts_on_its_port_with_the_largest_backlog, .procs = 1)
{
    test_needs_native("the whole of TCP_INFO");
    set_network_option("core/somaxconn", "70000");
    struct server server = server_open("tcp", "127.0.0.1:0");
    expect_connection(&server, "tcp", server.address); /* the server's end closes first, and lingers */
    OK(cede_close(server.fd));
    struct tcp_info info;
    OK(getsockopt(OK(cede_listen("tcp", server.address)), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    assert_int_equal(info.tcpi_sacked, 70000); /* which for a listener is the backlog */
}

TEST_ANYWHERE(a_failed_listen_or_dial_says_why_and_leaks_no_fd)
{
    enter_private_network();
    const char *path = scratch_path("socket");
    struct server tcp = server_open("tcp", "127.0.0.1:0"), udp = server_open("udp", "127.0.0.1:0");
    int fds = open_fd_count();
    errno = EDOM;
    assert_int_equal(cede_listen("tcp", tcp.address), -EADDRINUSE);
    assert_int_equal(cede_listen("tcp", at_port_of(&tcp, "")), -EADDRINUSE);
    assert_int_equal(cede_listen("udp", udp.address), -EADDRINUSE);
    assert_int_equal(cede_listen("tcp", "192.0.2.1:0"), -EADDRNOTAVAIL);
    assert_int_equal(cede_dial("tcp", "192.0.2.1:1", patient_deadline()), -ENETUNREACH);
    assert_int_equal(cede_dial("tcp", "127.0.0.1:1", patient_deadline()), -ECONNREFUSED);
    assert_int_equal(cede_dial("unix", path, patient_deadline()), -ENOENT);
    OK(cede_close(OK(cede_listen("unix", path))));
    assert_int_equal(cede_dial("unix", path, patient_deadline()), -ECONNREFUSED);
    assert_int_equal(cede_listen("unix", path), -EADDRINUSE);
    assert_int_equal(errno, EDOM);
    assert_int_equal(open_fd_count(), fds);
}

TEST(a_dial_does_not_connect_to_itself, .procs = 1)
{
    set_network_option("ipv4/ip_local_port_range", "40000 40000");
    assert_int_equal(cede_dial("tcp", "127.0.0.1:40000", patient_deadline()), -ECONNREFUSED);
}

TEST(a_unix_dial_waits_for_room_in_the_backlog)
{
    FOR_EACH_CROWD(crowd)
    {
        struct server server = server_open_full("unix");
        struct call dial = {make_unix_dial, .address = server.address};
        call_start(&crowd, &dial);
        OK(cede_accept(server.fd, patient_deadline()));
        crowd_join(&crowd);
        send_text(OK(dial.result), "in");
        expect_text(OK(cede_accept(server.fd, patient_deadline())), "in");
    }
}

/* The kernel repeats a dropped SYN after a second. */
TEST(a_tcp_dial_that_must_wait_learns_how_it_went, .procs = 2)
{
    enter_private_network();
    struct crowd crowd = {.kind = CROWD_MIXED};
    struct server slow = server_open_full("tcp"), doomed = server_open_full("tcp");
    struct call refused = {make_dial, .address = doomed.address}, accepted = {make_dial, .address = slow.address};
    call_start(&crowd, &refused);
    call_start(&crowd, &accepted);
    OK(cede_close(doomed.fd));
    OK(cede_accept(slow.fd, patient_deadline()));
    crowd_join(&crowd);
    assert_int_equal(refused.result, -ECONNREFUSED);
    expect_to_face(OK(accepted.result), OK(cede_accept(slow.fd, patient_deadline())));
}

/* ---- Accepting ---- */

/* It takes the number of one that cede made and waited on. */
static struct server open_blocking_listener(void)
{
    struct server server = server_open("tcp", "127.0.0.1:0");
    assert_int_equal(cede_accept(server.fd, cede_after(CEDE_MS)), -ETIMEDOUT);
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OK(bind(fd, (struct sockaddr *)&loopback, sizeof loopback));
    OK(listen(fd, 64));
    OK(dup2(fd, server.fd));
    OK(close(fd));
    OK(cede_local_address(server.fd, server.address));
    return server;
}

TEST_ANYWHERE(a_blocking_listener_keeps_its_flags_and_its_deadline)
{
    struct server server = open_blocking_listener();
    assert_int_equal(cede_accept(server.fd, cede_after(BRIEFLY)), -ETIMEDOUT);
    expect_connection(&server, "tcp", server.address);
    assert_int_equal(fcntl(server.fd, F_GETFL), O_RDWR);
}

/* One that went on into accept with nothing there would stay, and the case would run out of time. */
TEST(rivals_for_one_connection_do_not_block_on_a_blocking_listener)
{
    struct server server = open_blocking_listener();
    FOR_EACH_CROWD(crowd) for (int round = 0; round < 40; round++)
    {
        struct call rivals[4];
        for (size_t i = 0; i < COUNT_OF(rivals); i++) {
            rivals[i] = (struct call){make_accept, .fd = server.fd, .deadline = cede_after(2 * CEDE_MS)};
            crowd_start(&crowd, call_make, &rivals[i]);
        }
        cede_sleep(CEDE_MS);
        OK(cede_close(OK(cede_dial("tcp", server.address, patient_deadline()))));
        crowd_join(&crowd);
        int winners = 0;
        for (size_t i = 0; i < COUNT_OF(rivals); i++)
            if (rivals[i].result != -ETIMEDOUT) winners += !OK(cede_close(OK(rivals[i].result)));
        if (!winners) OK(cede_close(OK(cede_accept(server.fd, patient_deadline()))));
        assert_in_range(winners, 0, 1);
    }
}

TEST_ANYWHERE(accept_refuses_what_is_not_a_listener)
{
    assert_int_equal(cede_accept(link_open(LINK_PIPE).near, CEDE_FOREVER), -ENOTSOCK);
    assert_int_equal(cede_accept(link_open(LINK_SOCKET_PAIR).near, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_accept(link_open(LINK_TCP).near, CEDE_FOREVER), -EINVAL);
}

TEST_ANYWHERE(at_the_fd_limit_calls_return_the_error_and_lose_no_connection)
{
    struct server server = server_open("tcp", "127.0.0.1:0");
    send_text(OK(cede_dial("tcp", server.address, patient_deadline())), "kept");
    open_fd_count();
    int usual = limit_fds(3);
    assert_int_equal(cede_accept(server.fd, CEDE_FOREVER), -EMFILE);
    assert_int_equal(cede_dial("tcp", server.address, CEDE_FOREVER), -EMFILE);
    assert_int_equal(cede_listen("tcp", "127.0.0.1:0"), -EMFILE);
    limit_fds(usual);
    expect_text(OK(cede_accept(server.fd, patient_deadline())), "kept");
}

static atomic_int accepts;

static struct seccomp_notif_resp abort_first_accept(const struct seccomp_data *call)
{
    (void)call;
    return accepts++ ? GO_AHEAD : (struct seccomp_notif_resp){.error = -ECONNABORTED};
}

TEST(accept_passes_over_an_aborted_connection, .procs = 1)
{
    intercept_system_call(SYS_accept4, abort_first_accept);
    expect_service("unix", abstract_name());
    assert_true(accepts >= 2);
}

/* ---- Messages ---- */

static void expect_datagram(int fd, const char *text, char from[CEDE_ADDRESS_MAX])
{
    char data[8] = "";
    assert_int_equal(cede_read_from(fd, data, sizeof data - 1, from, patient_deadline()), strlen(text));
    assert_string_equal(data, text);
}

static void expect_exchange(const struct server *server, const char *network, const char *address)
{
    char from[CEDE_ADDRESS_MAX], own[CEDE_ADDRESS_MAX];
    int client = OK(cede_dial(network, address, patient_deadline()));
    expect_cede_flags(client);
    OK(cede_local_address(client, own));
    send_text(client, "cut to seven");
    expect_datagram(server->fd, "cut to ", from);
    assert_string_equal(from, own);
    assert_int_equal(cede_write_to(server->fd, "", 0, from, patient_deadline()), 0);
    assert_int_equal(cede_write_to(server->fd, "reply", 5, from, patient_deadline()), 5);
    expect_datagram(client, "", NULL);
    expect_datagram(client, "reply", NULL);
    OK(cede_close(client));
}

TEST_ANYWHERE(a_datagram_can_be_answered_at_its_senders_text)
{
    struct server udp = server_open("udp", "127.0.0.1:0"), local = server_open("unixgram", scratch_path("socket"));
    expect_exchange(&udp, "udp4", udp.address);
    expect_exchange(&local, "unixgram", local.address);
}

TEST_ANYWHERE(one_udp_socket_answers_both_ip_versions)
{
    enter_private_network();
    need_ipv6();
    struct server server = server_open("udp", ":0");
    expect_exchange(&server, "udp", at_port_of(&server, "127.0.0.1"));
    expect_exchange(&server, "udp", at_port_of(&server, "[::1]"));
    expect_exchange(&server, "udp", at_port_of(&server, ""));
    int v6_only = OK(cede_listen("udp", "[::1]:0"));
    assert_int_equal(cede_write_to(v6_only, "x", 1, at_port_of(&server, "127.0.0.1"), CEDE_FOREVER), -EINVAL);
}

TEST_ANYWHERE(a_datagram_that_cannot_go_says_why)
{
    enter_private_network();
    static char huge[1 << 17];
    struct server server = server_open("udp", "127.0.0.1:0");
    const char *malformed[] = {"127.1:1", "[::1]:1", "@name", "", NULL};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_int_equal(cede_write_to(server.fd, "x", 1, malformed[i], CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_write_to(server.fd, huge, sizeof huge, server.address, CEDE_FOREVER), -EMSGSIZE);
    assert_int_equal(cede_sendmsg(server.fd, NULL, 0, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_recvmsg(server.fd, NULL, 0, CEDE_FOREVER), -EINVAL);

    int client = OK(cede_dial("udp", "127.0.0.1:1", patient_deadline()));
    send_text(client, "x");
    assert_int_equal(cede_read(client, huge, 1, patient_deadline()), -ECONNREFUSED);
}

static ssize_t make_last_datagram(struct call *call)
{
    return cede_write_to(call->fd, "last", 4, call->address, call->deadline);
}

TEST(a_unix_datagram_waits_for_room_at_its_receiver)
{
    FOR_EACH_CROWD(crowd)
    {
        char from[CEDE_ADDRESS_MAX] = "stale";
        struct server server = server_open("unixgram", abstract_name());
        struct call sender = {make_last_datagram, .fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0)), .address = server.address};
        int queued = 0;
        while (cede_write_to(sender.fd, "x", 1, server.address, CEDE_NOWAIT) == 1) queued++;
        call_start(&crowd, &sender);
        while (queued--) expect_datagram(server.fd, "x", NULL);
        expect_datagram(server.fd, "last", from);
        assert_string_equal(from, "");
        crowd_join(&crowd);
    }
}

TEST_ANYWHERE(a_message_carries_an_fd_and_takes_flags)
{
    struct link link = link_open(LINK_SOCKET_PAIR), cargo = link_open(LINK_PIPE);
    char byte = 'm';
    union {
        char room[CMSG_SPACE(sizeof(int))];
        struct cmsghdr header;
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    assert_int_equal(cede_recvmsg(link.near, &message, MSG_DONTWAIT, CEDE_FOREVER), -ETIMEDOUT);
    memcpy(CMSG_DATA(&control.header), &cargo.near, sizeof(int));
    assert_int_equal(cede_sendmsg(link.far, &message, 0, patient_deadline()), 1);
    assert_int_equal(cede_recvmsg(link.near, &message, MSG_CMSG_CLOEXEC, patient_deadline()), 1);

    int received;
    memcpy(&received, CMSG_DATA(&control.header), sizeof received);
    assert_int_equal(fcntl(received, F_GETFD), FD_CLOEXEC);
    send_text(cargo.far, "through");
    expect_text(received, "through");
}
