/* HTTP servers under wrk, over loopback. */
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/bench/side.h"
#include "workloads.h"

/* ---- Other programs ---- */

struct program {
    pid_t pid;
    int output;
    char text[4096];
};

static void program_start(struct program *program, const char *const *argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) err(1, "pipe2");
    *program = (struct program){.output = ends[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    must(-posix_spawnp(&program->pid, argv[0], &actions, NULL, (char *const *)argv, environ), argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
}

/* Waits for its end, and keeps what it printed. */
static void program_finish(struct program *program)
{
    memset(program->text, 0, sizeof program->text);
    MUST((int)cede_read_full(program->output, program->text, sizeof program->text - 1, CEDE_FOREVER));
    MUST(cede_close(program->output));
    int status;
    if (waitpid(program->pid, &status, 0) < 0 || status != 0) errx(1, "http: a program failed\n%s", program->text);
}

static const char *text_after(const struct program *program, const char *label)
{
    const char *found = strstr(program->text, label);
    if (!found) errx(1, "http: expected \"%s\" in:\n%s", label, program->text);
    return found + strlen(label);
}

/* Returns the requests per second. */
static double wrk_finish(struct program *wrk)
{
    program_finish(wrk);
    double rate = strtod(text_after(wrk, "Requests/sec:"), NULL);
    if (rate <= 0 || strstr(wrk->text, "Socket errors") || strstr(wrk->text, "Non-2xx")) errx(1, "%s", wrk->text);
    return rate;
}

enum { URL_SIZE = CEDE_ADDRESS_MAX + 16 };

static void write_url(char url[URL_SIZE], const char *address, const char *path)
{
    snprintf(url, URL_SIZE, "http://%.*s%s", (int)strcspn(address, "\n"), address, path);
}

/* ---- The least that a server can do ---- */

static atomic_long served;

static void serve(void *connection)
{
    static const char response[] =
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
    int fd = (int)(intptr_t)connection;
    char buffer[4096];
    for (size_t held = 0; held < sizeof buffer;) {
        ssize_t n = cede_read(fd, buffer + held, sizeof buffer - held, CEDE_FOREVER);
        if (n <= 0) break;
        char *rest = buffer;
        char *end = buffer + held + n;
        for (char *blank; (blank = memmem(rest, (size_t)(end - rest), "\r\n\r\n", 4)); rest = blank + 4)
            if (cede_write(fd, response, sizeof response - 1, CEDE_FOREVER) == sizeof response - 1) served++;
        held = (size_t)(end - rest);
        memmove(buffer, rest, held);
    }
    cede_close(fd);
}

static void accept_all(void *listener)
{
    for (;;) MUST(cede_go(serve, (void *)(intptr_t)side_accept((int)(intptr_t)listener)));
}

/* Run it confined to CPU 0: wrk takes CPU 1. */
static void http(void)
{
    int listener = cede_listen("tcp4", "127.0.0.1:0");
    must(listener, "cede_listen");
    char address[CEDE_ADDRESS_MAX];
    char url[URL_SIZE];
    MUST(cede_local_address(listener, address));
    write_url(url, address, "/");
    MUST(cede_go(accept_all, (void *)(intptr_t)listener));

    clock_t cpu_before = clock();
    int64_t start = measure_now();
    struct program wrk;
    program_start(&wrk, (const char *[]){"taskset", "-c", "1", "wrk", "-t1", "-c64", "-d3s", url, NULL});
    double rate = wrk_finish(&wrk);
    double cpu_us = (double)(clock() - cpu_before) * 1e6 / CLOCKS_PER_SEC;
    double wall_us = (double)(measure_now() - start) / US;
    report("rps=%.2f cpu_us=%.2f util=%.2f", rate, cpu_us / (double)served, cpu_us / wall_us);
}

/* ---- The example, which is linked statically whichever program starts it ---- */

static double p99_us(const char *url)
{
    struct program wrk;
    program_start(&wrk, (const char *[]){"wrk", "-t1", "-c64", "-d3s", "--latency", url, NULL});
    wrk_finish(&wrk);
    char *unit;
    double figure = strtod(text_after(&wrk, " 99% "), &unit);
    return figure * (*unit == 'u' ? 1 : *unit == 'm' ? 1e3 : 1e6);
}

/* Returns its address, which lasts until program_finish. */
static const char *start_example(struct program *server)
{
    char self[PATH_MAX];
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) err(1, "/proc/self/exe");
    snprintf(path, sizeof path, "%s/../examples/http", dirname(self));
    /* The limit ends it if this program fails first. */
    program_start(server, (const char *[]){"timeout", "--foreground", "30", path, "127.0.0.1:0", NULL});
    MUST((int)cede_read(server->output, server->text, sizeof server->text - 1, CEDE_FOREVER));
    return text_after(server, "listening on ");
}

/* The quick route alone, then beside two slow requests for each P. */
static void http_busy(void)
{
    struct program server;
    const char *address = start_example(&server);
    char quick[URL_SIZE];
    char slow[URL_SIZE];
    write_url(quick, address, "/");
    write_url(slow, address, "/slow");
    double alone = p99_us(quick);

    char connections[16];
    snprintf(connections, sizeof connections, "-c%d", 2 * side_procs());
    struct program load;
    program_start(&load, (const char *[]){"wrk", "-t1", connections, "-d4s", "--timeout", "10s", slow, NULL});
    cede_sleep(300 * CEDE_MS);
    double busy = p99_us(quick);
    double slow_rate = wrk_finish(&load);

    kill(server.pid, SIGTERM);
    program_finish(&server);
    report("alone_us=%.0f busy_us=%.0f added_us=%.0f slow_rps=%.2f", alone, busy, busy - alone, slow_rate);
}

const struct workload http_workloads[] = {{"http", http}, {"http-busy", http_busy}, {NULL, NULL}};
