/* How late a sleeping task wakes. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "hogs.h"
#include "side.h"

static FILE *log_file;

/* Sleeps up to `limit` times. What `on_waking` takes counts as lateness. */
static void report_lateness(int64_t nap, size_t limit, void (*on_waking)(void))
{
    int64_t *lateness = must_allocate(limit, sizeof *lateness);
    size_t n = 0;
    for (int64_t start = measure_now(); n < limit && measure_now() - start < WINDOW; n++) {
        int64_t before = measure_now();
        side_sleep(nap);
        if (on_waking) on_waking();
        lateness[n] = measure_now() - before - nap;
    }
    report_durations(lateness, n);
    free(lateness);
}

static void short_sleep(void)
{
    report_lateness(100 * US, 2000, NULL);
}

/* wake [SPINNERS] */
static void wake(void)
{
    hogs_start(argument(0, side_procs()), hog_spin, side_start);
    report_lateness(MS, 2500, NULL);
}

static void allocate_and_print(void)
{
    enum { SIZE = 2048 }; /* too large for malloc's lock-free cache */
    char *message = must_allocate(1, SIZE);
    snprintf(message, SIZE, "woke at %.6f ms", (double)measure_now() / MS);
    fprintf(log_file, "%s\n", message);
    fflush(log_file);
    free(message);
}

/* wake-print [ALLOCATORS]: the woken task needs locks that a preempted one may hold. */
static void wake_and_print(void)
{
    log_file = fopen("/dev/null", "we");
    if (!log_file) err(1, "/dev/null");
    hogs_start(argument(0, 64), hog_allocate, side_start);
    report_lateness(MS, 2500, allocate_and_print);
    fclose(log_file);
}

const struct workload latency_workloads[] = {
    {"sleep", short_sleep},
    {"wake", wake},
    {"wake-print", wake_and_print},
    {NULL, NULL},
};
