/* The workloads that only cede runs. */
#ifndef CEDE_BENCH_WORKLOADS_H
#define CEDE_BENCH_WORKLOADS_H

#include <cede.h>

#include "tools/bench/bench.h"

extern const struct workload task_workloads[];
extern const struct workload sync_workloads[];
extern const struct workload select_workloads[];
extern const struct workload http_workloads[];
extern const struct workload preemption_workloads[];
extern const struct workload footprint_workloads[];
extern const struct workload diagnostic_workloads[];

cede_chan *must_make_channel(size_t elem_size, size_t capacity);

#endif
