/* What finding out costs: a dump of many tasks, and tracing. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workloads.h"

static cede_wg not_parked, never_done;

static void park(void *unused)
{
    (void)unused;
    cede_wg_done(&not_parked);
    MUST(cede_wg_wait(&never_done, CEDE_FOREVER));
}

/* dump [TASKS] */
static void dump(void)
{
    long tasks = argument(1, 100000);
    cede_wg_add(&never_done, 1);
    cede_wg_add(&not_parked, (int)tasks);
    for (long i = 0; i < tasks; i++) MUST(cede_go(park, NULL));
    MUST(cede_wg_wait(&not_parked, CEDE_FOREVER));
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int64_t start = measure_now();
    MUST(cede_dump(nowhere));
    report_time(start);
}

/* A burst fits in a P's trace buffer, which is written out before the next: a dropped event would cost less. */
enum { BURSTS = 21, YIELDS_EACH = 8000 };

static void yield_often(void *unused)
{
    (void)unused;
    for (int i = 0; i < YIELDS_EACH; i++) cede_yield();
}

/* The median time of a switch between two tasks. */
static void bursts(void)
{
    int64_t durations[BURSTS];
    for (int i = 0; i < BURSTS; i++) {
        cede_wg pair = {0};
        int64_t start = measure_now();
        for (int j = 0; j < 2; j++) MUST(cede_wg_go(&pair, yield_often, NULL));
        MUST(cede_wg_wait(&pair, CEDE_FOREVER));
        durations[i] = measure_now() - start;
        cede_sleep(50 * CEDE_MS);
    }
    measure_sort(durations, BURSTS);
    report("ns=%.2f", (double)measure_percentile(durations, BURSTS, 50) / (2 * YIELDS_EACH));
}

/* In a process of its own, since CEDE_TRACE is read once. */
static double time_bursts(const char *trace_file)
{
    char command[128], output[512] = "";
    (void)snprintf(command, sizeof command, "CEDE_TRACE=%s /proc/%d/exe bursts 2>&1", trace_file, getpid());
    FILE *child = popen(command, "r");
    if (!child) err(1, "popen");
    (void)!fread(output, 1, sizeof output - 1, child);
    const char *figure = strstr(output, "ns=");
    if (pclose(child) || !figure || strstr(output, "cede: ")) errx(1, "trace: no clean run:\n%s", output);
    return strtod(figure + strlen("ns="), NULL);
}

static void trace(void)
{
    double off = time_bursts(""), on = time_bursts("/dev/null");
    report("off_ns=%.2f on_ns=%.2f added_ns=%.2f", off, on, on - off);
}

const struct workload diagnostic_workloads[] = {{"dump", dump}, {"bursts", bursts}, {"trace", trace}, {NULL, NULL}};
