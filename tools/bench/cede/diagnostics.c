/* What finding out costs: a dump of many tasks, tracing and profiling. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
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

/* Starts a workload in a process of its own, since a setting is read once. */
static FILE *start_with(const char *setting, const char *workload)
{
    char command[128];
    (void)snprintf(command, sizeof command, "%s /proc/%d/exe %s 2>&1", setting, getpid(), workload);
    FILE *child = popen(command, "r");
    if (!child) err(1, "popen");
    return child;
}

static double figure_of(FILE *child)
{
    char output[512] = "";
    (void)!fread(output, 1, sizeof output - 1, child);
    const char *figure = strstr(output, "ns=");
    if (pclose(child) || !figure || strstr(output, "cede: ")) errx(1, "no clean run:\n%s", output);
    return strtod(figure + strlen("ns="), NULL);
}

static void trace(void)
{
    double off = figure_of(start_with("CEDE_TRACE=", "bursts"));
    double on = figure_of(start_with("CEDE_TRACE=/dev/null", "bursts"));
    report("off_ns=%.2f on_ns=%.2f added_ns=%.2f", off, on, on - off);
}

enum { CALL_DEPTH = 30, STEPS = 1000000, ROUNDS = 1500 };

static __attribute__((noinline)) uint64_t step_at_depth(int depth, uint64_t x)
{
    if (depth) return xorshift(step_at_depth(depth - 1, x));
    for (int i = 0; i < STEPS; i++) x = xorshift(x);
    return x;
}

/* The CPU time of the whole process, for fixed work. */
static void rounds(void)
{
    static volatile uint64_t state = 1;
    for (int i = 0; i < ROUNDS; i++) state = step_at_depth(CALL_DEPTH, state);
    report("ns=%.0f", (double)clock() / CLOCKS_PER_SEC * CEDE_SEC);
}

/* A CPU's speed drifts by more than the cost that is looked for. So both runs go at once, and share one CPU. */
static void profile(void)
{
    cpu_set_t one = {0};
    cede_blocking_begin();
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one)) err(1, "sched_setaffinity");
    FILE *plain = start_with("CEDE_PROFILE=", "rounds"), *profiled = start_with("CEDE_PROFILE=/dev/null", "rounds");
    double off = figure_of(plain), on = figure_of(profiled);
    cede_blocking_end();
    report("added_percent=%.2f", 100 * (on / off - 1));
}

const struct workload diagnostic_workloads[] = {{"dump", dump},     {"bursts", bursts},   {"trace", trace},
                                                {"rounds", rounds}, {"profile", profile}, {NULL, NULL}};
