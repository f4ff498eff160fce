/* Clocks and statistics shared by the stress tester and the benchmark. Nothing here uses cede. */
#ifndef CEDE_TOOLS_MEASURE_H
#define CEDE_TOOLS_MEASURE_H

#include <stddef.h>
#include <stdint.h>

/* Nanoseconds on the monotonic clock, which every process shares. */
int64_t measure_now(void);

/* The CPU time of all the process's threads. */
int64_t measure_cpu_time(void);

/* The CPU time of the calling thread. */
int64_t measure_thread_cpu_time(void);

/* The period of the kernel's tick. */
int64_t measure_tick(void);

/* A numeric field of /proc/self/status, such as "VmRSS" (in KiB) or "Threads"; -1 if absent. */
long measure_status(const char *key);

/* Sorts in ascending order. */
void measure_sort(int64_t *values, size_t n);

/* The nearest-rank percentile: 0 gives the least value and 100 the greatest. 0 if n is 0. */
int64_t measure_percentile(const int64_t *sorted, size_t n, int percent);

/* Jain's fairness index: 1 if all shares are equal, 1/n if one took all, 0 if nobody got any. */
double measure_jain(const double *shares, size_t n);

#endif
