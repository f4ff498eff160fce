/* The examples subprocess and shutdown. They run under the checker of thread state, which must stay silent. */
#include <signal.h>

#include "tests/background.h"

/* ---- subprocess ---- */

#define WHOLE_SPAWN "a posix_spawn that returns only after the exec"

static struct child run_script(const char *seconds, const char *script)
{
    const char *argv[] = {test_built("examples/subprocess"), seconds, "sh", "-c", script, NULL};
    return child_exec(argv, (struct child_options){0});
}

TEST(subprocess_passes_on_the_output_and_the_status, .env = CHECKING_THREAD_STATE)
{
    struct child child = run_script("60", "seq 30000; exit 3");
    assert_exited(&child, 3);
    assert_int_equal(count_occurrences(child.out, "\n"), 30000);
    assert_string_equal(child.err, "");
}

TEST(subprocess_kills_a_command_and_its_children_at_the_deadline, .procs = 2, .env = CHECKING_THREAD_STATE)
{
    test_needs_native(WHOLE_SPAWN);
    /* One keeps its output open, and one closes it. */
    static const char *const scripts[] = {"sleep 40 & wait", "exec >&-; sleep 40 & wait"};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        /* The sleep has the same stderr, so the output ends only when that has ended too. */
        const char *argv[] = {test_built("examples/subprocess"), "0.3", "sh", "-c", scripts[i], NULL};
        struct background program = background_start(argv, true);
        struct child ended = background_finish(&program);
        assert_exited(&ended, 128 + SIGKILL);
        assert_string_equal(ended.out, "subprocess: sh: Connection timed out\n");
    }
}

TEST(subprocess_says_why_it_cannot_run_a_command, .procs = 1)
{
    test_needs_native(WHOLE_SPAWN);
    struct child child = run_script("1s", "true");
    assert_exited(&child, 2);
    assert_contains(child.err, "usage: subprocess SECONDS");

    child = run_built("examples/subprocess 5 ./absent", NULL, 20);
    assert_exited(&child, 1);
    assert_string_equal(child.err, "subprocess: ./absent: No such file or directory\n");
}

/* ---- shutdown ---- */

static struct background start_server(const char *grace)
{
    return background_serve((const char *[]){test_built("examples/shutdown"), "127.0.0.1:0", grace, NULL}, true);
}

static void expect_echo(int fd)
{
    send_text(fd, "hello\n");
    expect_text(fd, "hello\n");
}

static int connect_to(const struct background *server)
{
    int fd = OK(cede_dial("tcp", server->address, patient_deadline()));
    expect_echo(fd);
    return fd;
}

/* A dial would count as a client, and might reach whoever has the port next. */
static bool is_listening(const struct background *server)
{
    int rival = cede_listen("tcp", server->address);
    if (rival >= 0) OK(cede_close(rival));
    return rival < 0;
}

static void ask_to_stop(const struct background *server)
{
    assert_true(is_listening(server));
    OK(kill(server->pid, SIGTERM));
    EVENTUALLY(!is_listening(server));
}

TEST(shutdown_stops_listening_and_lets_a_client_finish, .env = CHECKING_THREAD_STATE)
{
    struct background server = start_server("60");
    int fd = connect_to(&server);
    ask_to_stop(&server);
    expect_echo(fd);
    OK(cede_close(fd));
    struct child ended = background_finish(&server);
    assert_exited(&ended, 0);
    assert_string_equal(ended.out, "at exit: 1 accepted, 1 finished\n");
}

TEST(shutdown_cancels_idle_clients_before_the_exit_handlers, .env = CHECKING_THREAD_STATE)
{
    struct background server = start_server("0.05");
    int fds[20];
    for (size_t i = 0; i < COUNT_OF(fds); i++) fds[i] = connect_to(&server);
    OK(kill(server.pid, SIGTERM));
    struct child ended = background_finish(&server);
    assert_exited(&ended, 0);
    assert_string_equal(ended.out, "at exit: 20 accepted, 20 finished\n");
    for (size_t i = 0; i < COUNT_OF(fds); i++) expect_text(fds[i], "closing\n");
}

TEST(a_second_signal_ends_shutdown_at_once, .procs = 2)
{
    struct background server = start_server("60");
    connect_to(&server);
    ask_to_stop(&server);
    OK(kill(server.pid, SIGTERM));
    struct child ended = background_finish(&server);
    assert_died_by(&ended, SIGTERM);
}
