/* Names, through a resolver that the tests control. */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fake_resolver.h"
#include "tests/io_support.h"

static void expect_dial_to_reach(const struct server *server, const char *host, int64_t deadline)
{
    char peer[CEDE_ADDRESS_MAX];
    int fd = OK(cede_dial("tcp", at_port_of(server, host), deadline));
    OK(cede_peer_address(fd, peer));
    assert_string_equal(peer, server->address);
    OK(cede_close(fd));
}

TEST_ANYWHERE(localhost_serves_for_listening_dialling_and_sending)
{
    enter_private_network();
    struct server server = server_open("tcp", "localhost:0"), mailbox = server_open("udp", "localhost:0");
    assert_string_equal(server.address, at_port_of(&server, "127.0.0.1"));
    expect_dial_to_reach(&server, "localhost", patient_deadline());
    int sender = OK(cede_dial("udp", at_port_of(&mailbox, "localhost"), patient_deadline()));
    send_text(sender, "a");
    assert_int_equal(cede_write_to(sender, "b", 1, at_port_of(&mailbox, "localhost"), patient_deadline()), 1);
    expect_text(mailbox.fd, "ab");
}

TEST_ANYWHERE(a_name_that_does_not_resolve_has_an_error_of_its_own)
{
    int fds = open_fd_count();
    errno = EDOM;
    assert_int_equal(cede_dial("tcp", "nowhere.invalid:1", patient_deadline()), -CEDE_ENOHOST);
    assert_int_equal(cede_listen("udp", "nowhere.invalid:1"), -CEDE_ENOHOST);
    assert_int_equal(cede_dial("tcp6", "only-v4.test:1", patient_deadline()), -CEDE_ENOHOST);
    assert_int_equal(cede_dial("tcp", "silent.test:1", patient_deadline()), -CEDE_ELOOKUP);
    assert_int_equal(errno, EDOM);
    assert_int_equal(open_fd_count(), fds);
}

TEST_ANYWHERE(a_dial_tries_each_address_in_turn)
{
    enter_private_network();
    struct server server = server_open("tcp", "127.0.0.3:0");
    int fds = open_fd_count();
    resolver_answer("::1 127.0.0.2 127.0.0.3 127.0.0.4");
    expect_dial_to_reach(&server, "many.test", patient_deadline());
    resolver_answer("2001:db8::1 127.0.0.2 2001:db8::2"); /* this network has no route to the first or the last */
    assert_int_equal(cede_dial("tcp", at_port_of(&server, "many.test"), patient_deadline()), -ECONNREFUSED);
    assert_int_equal(open_fd_count(), fds);
}

TEST(an_address_that_never_answers_does_not_hold_up_the_next, .procs = 2, .in_task = true, .seconds = 20)
{
    struct server deaf = server_open_full("tcp"), server = server_open("tcp", at_port_of(&deaf, "127.0.0.2"));
    int fds = open_fd_count();
    resolver_answer("127.0.0.1 127.0.0.2");
    int64_t began = cede_now();
    expect_dial_to_reach(&server, "many.test", CEDE_FOREVER);
    assert_true(cede_now() - began >= 250 * CEDE_MS); /* the first address had its head start */
    assert_int_equal(open_fd_count(), fds);
}

TEST(an_address_that_answers_late_still_wins, .procs = 2)
{
    struct server late = server_open_full("tcp");
    int fds = open_fd_count();
    resolver_answer("127.0.0.1 127.0.0.2"); /* the second refuses */
    struct call dial = {make_dial, .address = at_port_of(&late, "many.test")};
    cede_group *group = call_start_in_group(&dial);
    cede_sleep(500 * CEDE_MS);
    OK(cede_close(OK(cede_accept(late.fd, patient_deadline()))));
    OK(cede_close(OK(call_result(&dial))));
    cede_group_free(group);
    assert_int_equal(open_fd_count(), fds);
}

TEST(a_dial_to_many_deaf_addresses_ends_with_its_deadline_or_group_and_leaks_no_fd, .procs = 2)
{
    struct server deaf = server_open_full("tcp");
    int fds = open_fd_count();
    resolver_answer("127.0.0.1 127.0.0.1 127.0.0.1");
    assert_int_equal(cede_dial("tcp", at_port_of(&deaf, "many.test"), cede_after(600 * CEDE_MS)), -ETIMEDOUT);
    struct call dial = {make_dial, .address = at_port_of(&deaf, "many.test")};
    cede_group *group = call_start_in_group(&dial);
    EVENTUALLY(open_fd_count() == fds + 3);
    cede_group_free(group);
    assert_int_equal(dial.result, -ECANCELED);
    assert_int_equal(open_fd_count(), fds);
}

TEST(the_second_attempt_is_with_the_other_ip_version, .procs = 1)
{
    enter_private_network();
    need_ipv6();
    struct server v4 = server_open("tcp", "127.0.0.2:0"), v6 = server_open("tcp", at_port_of(&v4, "[::1]"));
    resolver_answer("127.0.0.1 127.0.0.2 ::1");
    expect_dial_to_reach(&v6, "many.test", patient_deadline());
}

/* Leaves room for this many more fds, and returns the limit before. */
static int leave_fds_free(int count)
{
    open_fd_count(); /* for the runtime to open its own */
    int lowest_free = OK(open("/dev/null", O_RDONLY));
    OK(close(lowest_free));
    return limit_fds(lowest_free + count);
}

TEST(with_one_fd_free_a_dial_still_gets_past_a_deaf_address, .procs = 1)
{
    struct server deaf = server_open_full("tcp"), server = server_open("tcp", at_port_of(&deaf, "127.0.0.2"));
    resolver_answer("127.0.0.1 127.0.0.2");
    int before = leave_fds_free(1);
    expect_dial_to_reach(&server, "many.test", patient_deadline());
    limit_fds(before);
}

TEST(the_first_lookup_with_no_fd_free_says_so, .procs = 1)
{
    enter_private_network();
    int before = leave_fds_free(0);
    for (int i = 0; i < 2; i++) assert_int_equal(cede_dial("tcp", "system.test:1", patient_deadline()), -EMFILE);
    limit_fds(before);
    assert_int_not_equal(cede_dial("tcp", "system.test:1", patient_deadline()), -EMFILE);
}

TEST(a_listener_does_not_move_on_from_an_address_that_is_taken, .procs = 1)
{
    enter_private_network();
    resolver_answer("2001:db8::1 192.0.2.1 127.0.0.2 127.0.0.3"); /* the first two are not this machine's */
    struct server server = server_open("tcp", "many.test:2000");
    assert_string_equal(server.address, "127.0.0.2:2000");
    assert_int_equal(cede_listen("tcp", "many.test:2000"), -EADDRINUSE);
}

static void release_and_await_lookups(void)
{
    resolver_release();
    EVENTUALLY(read_stats().tasks == 0);
}

TEST(a_slow_lookup_holds_up_no_other_task_and_ends_with_its_deadline_or_group)
{
    struct server server = server_open("tcp", "127.0.0.1:0");
    const char *address = at_port_of(&server, "slow.test");
    assert_int_equal(cede_dial("tcp", address, CEDE_NOWAIT), -ETIMEDOUT);
    assert_int_equal(read_stats().tasks, 0);

    struct call patient = {make_dial, .address = address}, cancelled = {make_dial, .address = address};
    cede_group *kept = call_start_in_group(&patient);
    cede_group_free(call_start_in_group(&cancelled));
    assert_int_equal(cancelled.result, -ECANCELED);
    FOR_EACH_CROWD(crowd)
    {
        struct call hurried = {make_dial, .address = address, .deadline = cede_after(BRIEFLY)};
        crowd_start(&crowd, call_make, &hurried);
        crowd_join(&crowd);
        assert_int_equal(hurried.result, -ETIMEDOUT);
    }
    assert_int_equal(resolver_returns, 0);

    release_and_await_lookups();
    cede_group_free(kept);
    OK(patient.result);
    OK(cede_accept(server.fd, patient_deadline()));
    assert_int_equal(cede_accept(server.fd, CEDE_NOWAIT), -ETIMEDOUT);
}

TEST(lookups_of_one_name_are_shared_and_hold_up_no_other_name, .procs = 2)
{
    enum { DIALS = 300 };
    static struct call dials[DIALS];
    struct server servers[] = {server_open("tcp", "127.0.0.1:0"), server_open("tcp", "127.0.0.1:0")};
    char *addresses[] = {strdup(at_port_of(&servers[0], "slow.test")), strdup(at_port_of(&servers[1], "slow.test"))};
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    for (int i = 0; i < DIALS; i++) {
        dials[i] = (struct call){make_dial, .address = addresses[i % 2]};
        crowd_start(&crowd, call_make, &dials[i]);
    }
    for (int i = 0; i < DIALS; i++) EVENTUALLY(dials[i].began);
    EVENTUALLY(resolver_calls > 0);
    expect_dial_to_reach(&servers[0], "other.test", cede_after(PATIENCE / 2));
    assert_int_equal(resolver_calls, 2);

    resolver_release();
    crowd_join(&crowd);
    for (int i = 0; i < DIALS; i++) {
        char peer[CEDE_ADDRESS_MAX];
        OK(cede_peer_address(OK(dials[i].result), peer));
        assert_string_equal(peer, servers[i % 2].address);
    }
    free(addresses[0]);
    free(addresses[1]);
}

/* A name whose look-up blocks, and is shared with that of no other number. It lasts until the next call. */
static const char *slow_name(int number)
{
    static _Thread_local char name[32];
    (void)snprintf(name, sizeof name, "slow%d.test", number);
    return name;
}

TEST(abandoned_lookups_take_a_bounded_number_of_threads_and_free_their_answers, .procs = 2)
{
    enum { MOST = 128, HOSTS = 500 };
    static char hosts[HOSTS * sizeof "127.0.0.1"];
    for (char *end = hosts; end + 10 < hosts + sizeof hosts;) end = stpcpy(end, "127.0.0.1 ");
    resolver_answer(hosts);
    struct server server = server_open("tcp", "127.0.0.1:0");
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 2 * MOST || read_stats().tasks < MOST; i++)
        assert_int_equal(cede_dial("tcp", at_port_of(&server, slow_name(i)), cede_after(100 * CEDE_US)), -ETIMEDOUT);
    EVENTUALLY(resolver_calls >= MOST);
    assert_int_equal(read_stats().tasks, MOST);

    release_and_await_lookups();
    /* The answers come to 8 MB; the threads' own memory to far less. */
    assert_true(mallinfo2().uordblks < before + (2 << 20));
    expect_dial_to_reach(&server, "slow.test", patient_deadline());
}

static void listen_on_slow_name(void *number)
{
    char address[CEDE_ADDRESS_MAX];
    (void)snprintf(address, sizeof address, "%s:0", slow_name((int)(intptr_t)number));
    pid_t thread = gettid();
    OK(cede_listen("tcp", address));
    assert_int_equal(gettid(), thread);
}

static int listen_in_a_group(void *number)
{
    listen_on_slow_name(number);
    return 0;
}

TEST(cancellation_does_not_end_a_listener_s_lookup)
{
    cede_group *group = cede_group_new(NULL);
    OK(cede_group_go(group, listen_in_a_group, NULL, CEDE_FOREVER));
    EVENTUALLY(resolver_calls == 1);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, cede_after(50 * CEDE_MS)), -ETIMEDOUT);
    resolver_release();
    OK(cede_group_wait(group, patient_deadline()));
    cede_group_free(group);
}

TEST(listening_on_a_name_keeps_the_thread)
{
    cede_wg running = {0};
    for (intptr_t i = 0; i < 8; i++) start_task(&running, listen_on_slow_name, (void *)i);
    EVENTUALLY(resolver_calls == 8);
    resolver_release();
    join_tasks(&running);
}
