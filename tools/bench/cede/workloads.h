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
extern const struct workload channel_workloads[];
extern const struct workload lock_workloads[];
extern const struct workload timer_workloads[];
extern const struct workload family_workloads[];
extern const struct workload io_workloads[];
extern const struct workload call_workloads[];
extern const struct workload crew_workloads[];
extern const struct workload crowd_workloads[];
extern const struct workload weighted_workloads[];
extern const struct workload everyday_workloads[];
extern const struct workload program_workloads[];

/* Longer than any workload. */
#define HOUR (3600 * CEDE_SEC)

/* Returns what the call named `what` made, or ends the program if that is null. */
void *must_exist(void *made, const char *what);

cede_chan *must_make_channel(size_t elem_size, size_t capacity);

cede_group *must_make_group(cede_group_opts opts);

void start_tasks(cede_wg *group, long count, cede_fn *task, void *arg);

/* These run `count` tasks, or plain threads, to their end, and report the time for one operation. */
void time_tasks(long count, cede_fn *task, void *arg, long operations_each);
void time_threads(long count, cede_fn *body, void *arg, long operations_each);

/* The most that the process has had resident, in bytes. */
long peak_memory(void);

/* Reports the growth of that peak, divided among `items`. */
void report_peak_each(long peak_before, long items);

#endif
