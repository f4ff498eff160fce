/* The line of results. It is kept until the end, so that a workload that fails prints no figure. */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>

#include "bench.h"

static char line[512];
static size_t length;

void report(const char *format, ...)
{
    line[length++] = ' ';
    va_list values;
    va_start(values, format);
    length += (size_t)vsnprintf(line + length, sizeof line - length, format, values);
    va_end(values);
    if (length >= sizeof line) errx(1, "the line of results is too long");
}

void report_durations(int64_t *durations, size_t n)
{
    if (n == 0) errx(1, "the workload gave no sample");
    measure_sort(durations, n);
    report("n=%zu p50_us=%.1f p99_us=%.1f max_us=%.1f", n, (double)measure_percentile(durations, n, 50) / US,
           (double)measure_percentile(durations, n, 99) / US, (double)measure_percentile(durations, n, 100) / US);
}

void report_time_each(int64_t start, long operations)
{
    report("ns=%.2f", (double)(measure_now() - start) / (double)operations);
}

void report_time(int64_t start)
{
    report("ms=%.1f", (double)(measure_now() - start) / MS);
}

void report_print(const char *workload, int procs)
{
    printf("workload=%s P=%d%s\n", workload, procs, line);
}
