/* The figures of the scheduling contract. This is arithmetic only, so the tests check it alone. */
#pragma once

#include <stdint.h>

#include "units.h"

#define LIGHT_P99_MAX (10 * MILLISECOND)

enum { STACKS_PER_TREE_MAX = 10000 };

struct load {
    int tasks; /* the most that are runnable at once */
    int cpus;  /* the Ps or the CPUs, whichever are fewer */
    int64_t slice, tick;
};

/* A group that always wants the CPU. */
struct demand {
    uint32_t weight;
    int cpus; /* the most that it can use */
};

/* The longest that a runnable task may wait: five rounds and 50 ms. */
int64_t contract_wait(const struct load *load);

/* How long so much computing takes at an equal share of the CPUs. */
int64_t contract_time_to_compute(const struct load *load, int64_t cpu_time);

/* The most CPU time that a task may have had, in a run of this length in which a tight loop had `loop_time`. */
int64_t contract_share(const struct load *load, int64_t loop_time, int64_t elapsed);

/* The CPUs that one of the groups is due: its part by weight, and of what the others cannot use. */
double contract_cpus_due(const struct demand *demands, int count, int which, int cpus);

/* As contract_wait, for a group of so many tasks that is due so many CPUs. */
int64_t contract_wait_in_share(const struct load *load, int tasks, double cpus);

/* How far a group's CPU time may be from its due, when all the groups together had `total` in the run. */
int64_t contract_weight_error(int64_t total, int64_t elapsed);
