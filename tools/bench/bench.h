/* What the benchmark's programs share. Each runs `PROGRAM WORKLOAD [ARG]` and prints one line of key=value pairs,
 * as peer.go does; a workload that peer.go has too keeps its name, sizes and keys.
 * The files in this folder are written over side.h, and go into every program. */
#ifndef CEDE_BENCH_H
#define CEDE_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tools/common/measure.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* How long the workloads that are bounded by time last. */
#define WINDOW (2500 * MS)

/* A table of these ends with a null name. */
struct workload {
    const char *name;
    void (*run)(void);
};

extern const struct workload latency_workloads[];
extern const struct workload network_workloads[];
extern const struct workload sharing_workloads[];
extern const struct workload fairness_workloads[];
extern const struct workload component_workloads[];
extern const struct workload libc_workloads[];
extern const struct workload tenant_workloads[];
extern const struct workload stopping_workloads[];

/* Null if this side has none of that name. */
const struct workload *find_workload(const char *name);

/* The command line's ARG, or `fallback` if there is none. Ends the program if it is below `least`. */
long argument(long least, long fallback);

/* Adds key=value pairs to the line that is printed when the workload returns. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reports the count and percentiles of durations in nanoseconds, which it sorts. */
void report_durations(int64_t *durations, size_t n);

/* Reports the time since `start`, divided among `operations`. */
void report_time_each(int64_t start, long operations);

/* Reports the time since `start`. */
void report_time(int64_t start);

/* Prints the line. */
void report_print(const char *workload, int procs);

/* Ends the program with a line that names `what` and the errno value. */
_Noreturn void fail_with(int error, const char *what);

/* Ends the program if the result is a negative errno value. Inline, since timed loops use it. */
#define MUST(call) must((call), #call)
static inline void must(int result, const char *what)
{
    if (result < 0) fail_with(-result, what);
}

/* Zeroed memory, or the end of the program. */
void *must_allocate(size_t count, size_t size);

/* Blocks the thread in nanosleep. */
void sleep_thread(int64_t ns);

static inline uint64_t xorshift(uint64_t x)
{
    x ^= x << 13;
    x ^= x >> 7;
    return x ^ x << 17;
}

#endif
