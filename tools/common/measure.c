#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t ask_clock(int (*call)(clockid_t, struct timespec *), clockid_t clock)
{
    struct timespec time;
    call(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t measure_now(void)
{
    return ask_clock(clock_gettime, CLOCK_MONOTONIC);
}

int64_t measure_cpu_time(void)
{
    return ask_clock(clock_gettime, CLOCK_PROCESS_CPUTIME_ID);
}

int64_t measure_thread_cpu_time(void)
{
    return ask_clock(clock_gettime, CLOCK_THREAD_CPUTIME_ID);
}

int64_t measure_tick(void)
{
    return ask_clock(clock_getres, CLOCK_MONOTONIC_COARSE);
}

long measure_status(const char *key)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return -1;
    size_t length = strlen(key);
    long value = -1;
    char line[256];
    while (value < 0 && fgets(line, sizeof line, status))
        if (strncmp(line, key, length) == 0 && line[length] == ':') value = strtol(line + length + 1, NULL, 10);
    fclose(status);
    return value;
}

static int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void measure_sort(int64_t *values, size_t n)
{
    qsort(values, n, sizeof *values, ascending);
}

int64_t measure_percentile(const int64_t *sorted, size_t n, int percent)
{
    if (n == 0) return 0;
    size_t rank = (n * (size_t)percent + 99) / 100;
    return sorted[rank > 0 ? rank - 1 : 0];
}

double measure_jain(const double *shares, size_t n)
{
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < n; i++) {
        sum += shares[i];
        squares += shares[i] * shares[i];
    }
    return squares > 0 ? sum * sum / ((double)n * squares) : 0;
}
