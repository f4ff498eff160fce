/* The tls example. curl, and the clients in tls_clients.py, drive it over loopback. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/background.h"

#define QUICK_HANDSHAKES "the speed for thousands of handshakes"

static const char *certificate, *key;

static struct background start_tls(void)
{
    certificate = scratch_path("certificate.pem");
    key = scratch_path("key.pem");
    const char *script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
                         "-addext subjectAltName=IP:127.0.0.1 -out \"$0\" -keyout \"$1\"";
    struct child made =
        child_exec((const char *[]){"sh", "-c", script, certificate, key, NULL}, (struct child_options){0});
    assert_exited(&made, 0);
    return background_serve((const char *[]){test_built("examples/tls"), "127.0.0.1:0", certificate, key, NULL}, true);
}

/* Returns its log. */
static const char *stop_tls(const struct background *server)
{
    OK(kill(server->pid, SIGTERM));
    struct child ended = background_finish(server);
    assert_died_by(&ended, SIGTERM);
    return ended.out;
}

static struct child curl(const struct background *server, const char *options)
{
    const char *script = "curl -q -sS --noproxy '*' -m 15 --cacert \"$0\" $1 https://$2/";
    const char *argv[] = {"sh", "-c", script, certificate, options, server->address, NULL};
    return child_exec(argv, (struct child_options){0});
}

TEST(curl_is_answered_in_both_versions_of_tls)
{
    struct background server = start_tls();
    static const char *const versions[] = {"--tlsv1.3", "--tls-max 1.2"};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct child client = curl(&server, versions[i]);
        assert_exited(&client, 0);
        assert_string_equal(client.out, "hello\n");
    }
    assert_string_equal(stop_tls(&server), "");
}

TEST(tls_says_why_it_cannot_use_a_certificate, .procs = 1)
{
    struct child child = run_built("examples/tls 127.0.0.1:0 absent.pem key.pem", NULL, 20);
    assert_exited(&child, 1);
    assert_contains(child.err, "cannot use absent.pem with key.pem: No such file or directory");
}

static int count_threads(const struct background *program)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", program->pid);
    struct stat folder;
    OK(stat(path, &folder));
    return (int)folder.st_nlink - 2; /* a link from each thread's folder, its own and its parent's */
}

/* Each good client is answered, and each bad one is logged with its own error. Returns the log. */
static const char *serve_clients(int count, int *threads_while_connected)
{
    struct background server = start_tls();
    char number[16];
    (void)snprintf(number, sizeof number, "%d", count);
    const char *argv[] = {"python3", "tests/tools/tls_clients.py", server.address, certificate, number, NULL};
    struct background clients = background_start(argv, false);
    char line[sizeof "connected\n"] = "";
    OK(cede_read_full(clients.output, line, sizeof line - 1, cede_after(100 * CEDE_SEC)));
    assert_string_equal(line, "connected\n");
    *threads_while_connected = count_threads(&server);

    OK(kill(clients.pid, SIGUSR1));
    struct child ended = background_finish(&clients);
    assert_exited(&ended, 0);
    assert_int_equal(number_after(ended.out, "answered: "), count);
    const char *log = stop_tls(&server);
    assert_int_equal(count_occurrences(log, "dropped a client: http request\n"), count / 5);
    assert_int_equal(count_occurrences(log, "dropped a client: tlsv1 alert unknown ca\n"), count / 5);
    assert_int_equal(count_occurrences(log, "dropped a client"), 2 * count / 5);
    return log;
}

TEST(two_thousand_connections_share_a_few_threads_and_no_errors, .procs = 2, .seconds = 150)
{
    test_needs_native(QUICK_HANDSHAKES);
    test_not_under(ASAN | TSAN, QUICK_HANDSHAKES);
    limit_fds(4096);
    int threads;
    serve_clients(2000, &threads);
    /* A handshake that is preempted keeps a thread, and 16 clients shake hands at once. */
    assert_in_range(threads, 2, 100);
}

TEST(no_error_goes_astray_when_every_wait_changes_threads, .procs = 2, .seconds = 150, .env = CHECKING_THREAD_STATE)
{
    const char *log = serve_clients(50, &(int){0});
    assert_lacks(log, "cede:");
}
