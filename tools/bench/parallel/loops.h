/* Parallel loops, whose bodies are the same machine code under cede_for and under OpenMP. */
#ifndef CEDE_BENCH_PARALLEL_LOOPS_H
#define CEDE_BENCH_PARALLEL_LOOPS_H

#include "tools/bench/bench.h"

extern const struct workload loop_workloads[];

typedef int range_fn(size_t begin, size_t end, void *arg);

/* Covers 0 to n. A side that must be told how to divide the work may go by `is_even`. */
void side_for(size_t n, range_fn *fn, void *arg, bool is_even);

#endif
