/* How late a sleeping task wakes. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "hogs.h"
#include "side.h"
#include "tools/common/spin.h"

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

static void sleep_until(int64_t deadline)
{
    int64_t left = deadline - measure_now();
    if (left > 0) side_sleep(left);
}

static void wake_and_compute(void *wakes_at)
{
    sleep_until(*(int64_t *)wakes_at);
    spin_for(30 * MS);
}

/* herd [TASKS]: they wake together, once the sleeper has a record of quick wakes, and compute for 30 ms each. */
static void herd(void)
{
    static int64_t wakes_at;
    spin_calibrate();
    wakes_at = measure_now() + 500 * MS;
    for (long left = argument(0, 1000); left; left--) side_start(wake_and_compute, &wakes_at);
    while (wakes_at - measure_now() > 20 * MS) side_sleep(MS);
    report_lateness(MS, 2500, NULL);
}

struct timer {
    int64_t due, lateness;
    atomic_bool is_done;
};

static void wake_and_block(void *arg)
{
    struct timer *timer = arg;
    sleep_until(timer->due);
    timer->lateness = measure_now() - timer->due;
    sleep_thread(3 * MS);
    timer->is_done = true;
}

/* How late the last of four timers is, when they are 100 µs apart and each task then blocks its thread. */
static void four_timers(void)
{
    enum { TIMERS = 4, PERIOD = 10 * MS, MOST = WINDOW / PERIOD };
    int64_t lateness[MOST];
    for (size_t n = 0; n < MOST; n++) {
        struct timer timers[TIMERS];
        int64_t first = measure_now() + PERIOD / 2;
        for (int i = 0; i < TIMERS; i++) {
            timers[i] = (struct timer){.due = first + 100 * US * i};
            side_start(wake_and_block, &timers[i]);
        }
        for (int i = 0; i < TIMERS; i++)
            while (!timers[i].is_done) side_sleep(PERIOD);
        lateness[n] = timers[TIMERS - 1].lateness;
    }
    report_durations(lateness, MOST);
}

const struct workload latency_workloads[] = {
    {"sleep", short_sleep},       {"wake", wake}, {"wake-print", wake_and_print}, {"herd", herd},
    {"four-timers", four_timers}, {NULL, NULL},
};
