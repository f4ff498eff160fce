/* The OpenMP side, which runs only the parallel loops. It is told which schedule suits each. */
#include "loops.h"
#include "tools/bench/side.h"

enum { DYNAMIC_CHUNK = 100 };

const struct workload *const side_workloads[] = {loop_workloads, NULL};

static size_t threads;

void side_run(void (*body)(void))
{
#pragma omp parallel reduction(+ : threads)
    threads++;
    body();
}

int side_procs(void)
{
    return (int)threads;
}

void side_for(size_t n, range_fn *fn, void *arg, bool is_even)
{
    if (is_even) {
#pragma omp parallel for schedule(static)
        for (size_t part = 0; part < threads; part++) fn(n * part / threads, n * (part + 1) / threads, arg);
        return;
    }
#pragma omp parallel for schedule(dynamic)
    for (size_t begin = 0; begin < n; begin += DYNAMIC_CHUNK)
        fn(begin, begin + DYNAMIC_CHUNK < n ? begin + DYNAMIC_CHUNK : n, arg);
}
