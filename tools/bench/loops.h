/* Tight loops whose CPU time is known from the rounds that they count. Call spin_calibrate first. */
#ifndef CEDE_BENCH_LOOPS_H
#define CEDE_BENCH_LOOPS_H

#include "side.h"

/* No two tasks write to one cache line, or to a pair that is fetched together. */
struct counter {
    _Atomic uint64_t rounds;
    char gap[248];
};

/* Returns a counter for each. The tenant may be null. */
struct counter *loops_start(struct tenant *tenant, int count);

double loops_cpu_time(const struct counter *counters, int count);

#endif
