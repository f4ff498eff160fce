/* Networks, addresses and errors as text. Each case that passes an address has a network of its own, so that one
 * which was wrongly accepted could reach nobody. */
#include <arpa/inet.h>
#include <limits.h>
#include <linux/ipv6.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "tests/fake_resolver.h"
#include "tests/io_support.h"

static void expect_both_to_give(const char *network, const char *address, int error)
{
    errno = EDOM;
    int listened = cede_listen(network, address), dialled = cede_dial(network, address, patient_deadline());
    if (listened != error || dialled != error)
        fail_msg("%s \"%s\": listen gave %d and dial %d, not %d", network, address, listened, dialled, error);
    assert_int_equal(errno, EDOM);
}

/* `count` times the part, and then the end. It lasts until the next call. */
static const char *repeated(const char *part, int count, const char *end)
{
    static char text[8192];
    char *next = text;
    while (count--) next = stpcpy(next, part);
    stpcpy(next, end);
    return text;
}

static void expect_malformed(const char *addresses)
{
    char copy[1024], *rest = copy;
    (void)snprintf(copy, sizeof copy, "%s", addresses);
    while (rest) {
        const char *address = strsep(&rest, "|");
        expect_both_to_give("tcp", address, -EINVAL);
        expect_both_to_give("udp", address, -EINVAL);
    }
}

TEST(a_malformed_address_is_refused_without_a_guess, .procs = 1)
{
    enter_private_network();
    int fds = open_fd_count();
    expect_malformed("|:|80|127.0.0.1|127.0.0.1:|localhost|[::1]|[::1]:|[::1]80|tcp://127.0.0.1:80|127.0.0.1:80/");
    expect_malformed(":65536|:4294967376|:18446744073709551696|:-1|:+80|:0x50|:8e1|:80.0|:http|:80:80|:\xef\xbc\x98");
    expect_malformed(" :80|: 80|:80 |:80\n|127.0.0.1 :80| 127.0.0.1:80|127.0.0.1\t:80|local host:80|[ ::1]:80");
    expect_malformed("127.1:80|127.0.1:80|2130706433:80|0:80|0x7f000001:80|0X7F.1:80|127.0.0.0x1:80|0x:80");
    expect_malformed("0177.0.0.1:80|127.0.0.01:80|127.0.0.256:80|127.0.0.1.1:80|127.0.0.1.:80|+127.0.0.1:80|-1:80");
    expect_malformed("::1:80|:::80|::1|[::1:80|::1]:80|[[::1]]:80|[]:80|[:80|]:80|[::1::]:80|[::g]:80|[::1]x:80");
    expect_malformed("[127.0.0.1]:80|[localhost]:80|127.0.0.1%lo:80|[::1%]:80|[%lo]:80|[::1%lo%lo]:80|[::1% 1]:80");
    expect_malformed("[::1%4294967296]:80|[::1%sixteen-letters-x]:80|[::ffff:127.0.0.1%1]:80|[::ffff:127.1]:80");
    expect_malformed(".:80|.test:80|a..test:80|a.test..:80|-a.test:80|a-.test:80|*:80|me@a.test:80|\xc3\xa9.test:80");
    expect_malformed(repeated("a", 64, ".test:80"));
    expect_malformed(repeated("a.", 125, "test:80"));
    expect_both_to_give("tcp", repeated("a", 8000, ":80"), -EINVAL);
    expect_both_to_give("tcp", NULL, -EINVAL);
    assert_int_equal(resolver_calls, 0);
    assert_int_equal(open_fd_count(), fds);
}

TEST(a_well_formed_name_goes_to_the_resolver, .procs = 1)
{
    enter_private_network();
    const char *names[] = {"a:1", "A.b.:1", "1.2.3.x:1", "0xg:1", "_srv.a-b.c0:1", "xn--9ca:1", "1e3:1"};
    for (size_t i = 0; i < COUNT_OF(names); i++) expect_both_to_give("tcp", names[i], -CEDE_ENOHOST);
    expect_both_to_give("tcp", repeated("a", 63, ":1"), -CEDE_ENOHOST);
    expect_both_to_give("tcp", repeated("a.", 127, ":1"), -CEDE_ENOHOST);
}

TEST(a_network_takes_any_letter_case_and_only_its_own_addresses, .procs = 1)
{
    enter_private_network();
    const char *unknown[] = {"", "tcp ", " tcp", "tcp5", "tcp46", "tc", "ip", "unix4", "unixpackets", NULL};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) expect_both_to_give(unknown[i], "127.0.0.1:0", -EINVAL);
    expect_both_to_give("tcp4", "[::1]:0", -EINVAL);
    expect_both_to_give("udp6", "127.0.0.1:0", -EINVAL);
    expect_both_to_give("tcp6", "[::ffff:127.0.0.1]:0", -EINVAL);
    OK(cede_dial("Tcp4", server_open("TCP", "127.0.0.1:0").address, patient_deadline()));
    OK(cede_dial("UNIXPACKET", server_open("UnixPacket", "@name").address, patient_deadline()));
}

TEST(numeric_addresses_print_in_one_form_and_never_reach_the_resolver, .procs = 1)
{
    enter_private_network();
    need_ipv6();
    const char *forms[][2] = {
        {"127.0.0.1:65535", "127.0.0.1:65535"},     {"127.9.8.7:02000", "127.9.8.7:2000"},
        {"0.0.0.0:2001", "0.0.0.0:2001"},           {"[0:0:0:0:0:0:0:0001]:2002", "[::1]:2002"},
        {"[::FFFF:7f00:1]:2003", "127.0.0.1:2003"}, {":2004", "[::]:2004"},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_string_equal(server_open("tcp", forms[i][0]).address, forms[i][1]);
        for (int form = 0; form < 2; form++) OK(cede_dial("tcp", forms[i][form], patient_deadline()));
    }
    assert_int_equal(resolver_calls, 0);
}

TEST(a_zone_is_an_interface_name_or_number, .procs = 1)
{
    enter_private_network();
    need_ipv6();
    struct in6_ifreq link_local = {.ifr6_prefixlen = 64, .ifr6_ifindex = 1};
    assert_int_equal(inet_pton(AF_INET6, "fe80::1", &link_local.ifr6_addr), 1);
    OK(ioctl(OK(socket(AF_INET6, SOCK_DGRAM, 0)), SIOCSIFADDR, &link_local));
    EVENTUALLY(cede_listen("udp", "[fe80::1%1]:0") >= 0); /* a new address is tentative at first */

    assert_string_equal(server_open("tcp", "[fe80::1%lo]:2000").address, "[fe80::1%1]:2000");
    OK(cede_dial("tcp", "[fe80::1%1]:2000", patient_deadline()));
    OK(cede_dial("tcp6", "[fe80::1%lo]:2000", patient_deadline()));
    int fds = open_fd_count();
    expect_both_to_give("tcp", "[fe80::1%absent0]:2000", -ENODEV);
    assert_int_equal(open_fd_count(), fds);
    assert_int_equal(resolver_calls, 0);
}

TEST(a_unix_address_is_never_cut_to_fit, .procs = 1)
{
    enter_private_network();
    const char *folder = scratch_path("");
    char path[128];
    stpcpy(path, repeated("p", 108, ""));
    memcpy(path, folder, strlen(folder));
    expect_both_to_give("unix", path, -EINVAL);
    path[107] = '\0';
    assert_string_equal(server_open("unix", path).address, path);
    OK(cede_dial("unix", path, patient_deadline()));
    OK(unlink(path));

    stpcpy(stpcpy(path, "@"), repeated("n", 108, ""));
    expect_both_to_give("unix", path, -EINVAL);
    path[108] = '\0';
    assert_string_equal(server_open("unix", path).address, path);
    OK(cede_dial("unix", path, patient_deadline()));

    expect_both_to_give("unix", "", -EINVAL);
    expect_both_to_give("unix", "@", -EINVAL);
}

TEST(a_file_whose_name_starts_with_an_at_sign_prints_as_a_path, .procs = 1)
{
    const char *path = scratch_path("@file");
    OK(chdir(strndupa(path, (size_t)(strrchr(path, '/') - path))));
    int fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(bind(fd, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "@file"}, sizeof(struct sockaddr_un)));
    char text[CEDE_ADDRESS_MAX];
    OK(cede_local_address(fd, text));
    assert_string_equal(text, "./@file");
    OK(cede_dial("unixgram", text, patient_deadline()));
}

TEST(an_fd_with_no_address_gives_an_error_and_no_text, .procs = 1)
{
    char text[CEDE_ADDRESS_MAX] = "stale";
    assert_int_equal(cede_local_address(link_open(LINK_PIPE).near, text), -ENOTSOCK);
    assert_string_equal(text, "");
    assert_int_equal(cede_peer_address(-1, text), -EBADF);
    int listener = OK(cede_listen("tcp", "127.0.0.1:0"));
    assert_int_equal(cede_peer_address(listener, text), -ENOTCONN);
    assert_int_equal(cede_local_address(listener, NULL), -EINVAL);
}

TEST(every_error_has_a_text, .procs = 1)
{
    errno = EDOM;
    assert_string_equal(cede_strerror(-ETIMEDOUT), "Connection timed out");
    assert_string_equal(cede_strerror(-CEDE_ENOHOST), "No such host");
    assert_contains(cede_strerror(-CEDE_ELOOKUP), "no answer");
    for (int error = 0; error < 6000; error++) assert_ptr_equal(cede_strerror(error), cede_strerror(-error));
    assert_string_equal(cede_strerror(INT_MIN), "Unknown error");
    assert_string_equal(cede_strerror(INT_MAX), "Unknown error");
    assert_int_equal(errno, EDOM);
}
