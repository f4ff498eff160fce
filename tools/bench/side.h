/* A side is one way to run tasks: cede/side.c or pthreads/side.c. */
#ifndef CEDE_BENCH_SIDE_H
#define CEDE_BENCH_SIDE_H

#include "bench.h"

/* The tables of the workloads that this side runs, ending with null. */
extern const struct workload *const side_workloads[];

/* Runs a workload's body, and waits for it. */
void side_run(void (*body)(void));

/* Starts a task that nobody waits for. */
void side_start(void (*task)(void *), void *arg);

/* Tasks that compete for the CPU as one. A side without weights gives null. */
struct tenant *side_tenant(unsigned weight);

/* As side_start, in a tenant, or in none if that is null. */
void side_start_in(struct tenant *tenant, void (*task)(void *), void *arg);

/* Has a task block in read(2), and cancels it after a time. Returns how much later the call ended. */
int64_t side_cancel_read(int fd, int64_t after);

/* Runs an endless loop that is stopped when it has spent its budget. Returns the CPU time that it used. */
int64_t side_loop_on_budget(int64_t budget);

void side_sleep(int64_t ns);

/* Waits for a connection, and returns it with TCP_NODELAY set. */
int side_accept(int listener);

/* These wait, and return whether all n bytes were moved. */
bool side_read_full(int fd, void *buffer, size_t n);
bool side_write(int fd, const void *buffer, size_t n);

/* How many tasks can run at once. */
int side_procs(void);

#endif
