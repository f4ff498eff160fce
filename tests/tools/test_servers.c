/* The example servers, echo and http. curl and wrk drive them over loopback. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/background.h"

#define QUICK_REQUEST "GET / HTTP/1.1\r\nHost: test\r\n\r\n"
#define SLOW_REQUEST "GET /slow HTTP/1.1\r\nHost: test\r\n\r\n"
#define QUICK_RESPONSE "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nquick\n"
#define SLOW_RESPONSE "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nslow\n"

static struct background server;

static void expect_end(int fd)
{
    assert_int_equal(cede_read(fd, &(char){0}, 1, patient_deadline()), 0);
    assert_int_equal(cede_close(fd), 0);
}

static void start_server_at(const char *program, const char *address)
{
    server = background_serve((const char *[]){test_built(program), address, NULL}, false);
}

static void start_server(const char *program)
{
    start_server_at(program, "127.0.0.1:0");
}

static void expect_clean_exit(void)
{
    expect_text(server.output, "stopped\n");
    expect_end(server.output);
    int status;
    assert_int_equal(waitpid(server.pid, &status, 0), server.pid);
    assert_int_equal(status, 0);
}

static int send_to_server(const char *text)
{
    int fd = cede_dial("tcp", server.address, patient_deadline());
    assert_true(fd >= 0);
    send_text(fd, text);
    return fd;
}

/* In the script, $URL is the server's, and `get` is curl with no proxy or settings. */
static struct child run_script(const char *script)
{
    const char *prelude = "URL=http://$1; get() { curl -q -sS --noproxy '*' -m 15 \"$@\"; }; eval \"$2\"";
    return child_exec((const char *[]){"sh", "-c", prelude, "sh", server.address, script, NULL},
                      (struct child_options){0});
}

static void assert_prints(const char *script, const char *expected)
{
    struct child child = run_script(script);
    assert_exited(&child, 0);
    assert_string_equal(child.out, expected);
}

/* ---- echo ---- */

TEST(echo_returns_what_curl_sends)
{
    start_server("examples/echo");
    /* With this for a method, the request reads as a response too. */
    assert_prints("get -X 'HTTP/1.1 200' -d hello $URL", "hello");
}

/* The example has the C library's getaddrinfo, where this program has its own. No query can leave the network. */
TEST(a_name_is_found_by_the_real_resolver)
{
    enter_private_network();
    start_server_at("examples/echo", "localhost:0");
    int fd = send_to_server("found");
    expect_text(fd, "found");
}

TEST(echo_serves_many_connections_at_once)
{
    enum { CLIENTS = 200 };
    start_server("examples/echo");
    int fds[CLIENTS];
    char texts[CLIENTS][16];
    for (int i = 0; i < CLIENTS; i++) {
        (void)snprintf(texts[i], sizeof texts[i], "client %d", i);
        fds[i] = send_to_server(texts[i]);
    }
    for (int i = CLIENTS - 1; i >= 0; i--) {
        expect_text(fds[i], texts[i]);
        assert_int_equal(shutdown(fds[i], SHUT_WR), 0);
        expect_end(fds[i]);
    }
}

TEST(a_server_says_why_it_cannot_listen, .procs = 1)
{
    static const char *const commands[] = {"examples/echo 127.0.0.1:port", "examples/http 127.0.0.1:port"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct child child = run_built(commands[i], NULL, 10);
        assert_exited(&child, 1);
        assert_contains(child.err, "cannot listen on 127.0.0.1:port: Invalid argument");
    }
}

/* ---- http ---- */

TEST(http_answers_curl_on_one_connection_and_refuses_bad_requests)
{
    start_server("examples/http");
    assert_prints("get -w '%{http_code} %{num_connects}\n' $URL/ $URL/other $URL/",
                  "quick\n200 1\ntry / or /slow\n404 0\nquick\n200 0\n");
    assert_prints("get -w '%{http_code}' -X DELETE $URL/", "501");

    char endless[8193] = "";
    memset(endless, 'x', sizeof endless - 1);
    expect_text(send_to_server(endless), "HTTP/1.1 431 ");

    int fd = send_to_server("GET / HTTP/1.1\r\nconnection: close\r\n\r\n" QUICK_REQUEST);
    expect_text(fd, QUICK_RESPONSE);
    expect_end(fd);
    assert_int_equal(kill(server.pid, SIGINT), 0);
    expect_clean_exit();
}

TEST(http_serves_wrk_while_the_slow_route_fills_every_p)
{
    start_server("examples/http");
    struct child child =
        run_script("for i in 1 2 3; do get $URL/slow & done; wrk -t1 -c64 -d1s --timeout 15s $URL/; wait");
    assert_exited(&child, 0);
    assert_int_equal(count_occurrences(child.out, "slow\n"), 3);
    assert_contains(child.out, " requests in ");
    if (strstr(child.out, " 0 requests") || strstr(child.out, "Socket errors") || strstr(child.out, "Non-2xx"))
        fail_msg("wrk says:\n%s", child.out);
    assert_int_equal(kill(server.pid, SIGTERM), 0);
    expect_clean_exit();
}

TEST(on_sigterm_http_drops_the_idle_and_finishes_its_work)
{
    start_server("examples/http");
    /* Once the first is answered, the server has read the second too. */
    int busy = send_to_server(QUICK_REQUEST SLOW_REQUEST);
    expect_text(busy, QUICK_RESPONSE);
    int idle = send_to_server(QUICK_REQUEST);
    expect_text(idle, QUICK_RESPONSE);

    assert_int_equal(kill(server.pid, SIGTERM), 0);
    expect_end(idle);
    expect_text(busy, SLOW_RESPONSE);
    expect_end(busy);
    expect_clean_exit();
}

TEST(http_drops_a_client_that_never_finishes_its_request, .procs = 1)
{
    start_server("examples/http");
    int64_t start = cede_now();
    expect_end(send_to_server("GET / HT"));
    assert_true(cede_now() - start >= 3 * CEDE_SEC);
}
