#include "loops.h"

#include <err.h>
#include <stdlib.h>

enum { INDEXES = 100000, USUAL_STEPS = 10, COSTLY_STEPS = 1000 };

static uint64_t after_steps(uint64_t x, int steps)
{
    while (steps--) x = xorshift(x);
    return x;
}

static int step_evenly(size_t begin, size_t end, void *values)
{
    for (size_t i = begin; i < end; i++) ((uint64_t *)values)[i] = after_steps(i + 1, USUAL_STEPS);
    return 0;
}

/* A fiftieth of the indexes, side by side, is two thirds of the work. */
static int step_unevenly(size_t begin, size_t end, void *values)
{
    for (size_t i = begin; i < end; i++)
        ((uint64_t *)values)[i] = after_steps(i + 1, i / (INDEXES / 50) == 15 ? COSTLY_STEPS : USUAL_STEPS);
    return 0;
}

static void time_loops(size_t n, long loops, range_fn *fn)
{
    uint64_t *values = must_allocate(n, sizeof *values);
    int64_t start = measure_now();
    for (long i = 0; i < loops; i++) side_for(n, fn, values, fn == step_evenly);
    report_time_each(start, loops);
    for (size_t i = 0; i < n; i++)
        if (!values[i]) errx(1, "index %zu was left out", i);
    free(values);
}

/* for-even [INDEXES] */
static void even(void)
{
    long n = argument(1, INDEXES);
    time_loops((size_t)n, 400L * INDEXES / (n + 500) + 1, step_evenly);
}

static void uneven(void)
{
    time_loops(INDEXES, 100, step_unevenly);
}

const struct workload loop_workloads[] = {{"for-even", even}, {"for-uneven", uneven}, {NULL, NULL}};
