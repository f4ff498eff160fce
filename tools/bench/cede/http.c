/* HTTP servers under load, over loopback. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server.h"
#include "tools/bench/side.h"

/* ---- Other programs ---- */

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

static const char *say_hello(const char *request)
{
    (void)request;
    return HTTP_HELLO;
}

/* http-load [RATE]. Run this and the next confined to CPU 0: the client takes CPU 1. */
static void http_load(void)
{
    char address[CEDE_ADDRESS_MAX];
    server_start(say_hello, address);
    server_report_load(address, true);
}

static void http(void)
{
    char address[CEDE_ADDRESS_MAX];
    char url[URL_SIZE];
    server_start(say_hello, address);
    write_url(url, address, "/");

    clock_t cpu_before = clock();
    int64_t start = measure_now();
    struct program wrk;
    program_start(&wrk, (const char *[]){"taskset", "-c", "1", "wrk", "-t1", "-c64", "-d3s", url, NULL});
    double rate = wrk_finish(&wrk);
    double cpu_us = (double)(clock() - cpu_before) * 1e6 / CLOCKS_PER_SEC;
    double wall_us = (double)(measure_now() - start) / US;
    report("rps=%.2f cpu_us=%.2f util=%.2f", rate, cpu_us / (double)server_count(), cpu_us / wall_us);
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
    char path[PATH_MAX];
    program_find(path, "../examples/http");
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

const struct workload http_workloads[] = {
    {"http", http}, {"http-load", http_load}, {"http-busy", http_busy}, {NULL, NULL}};
