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

void side_sleep(int64_t ns);

/* Waits for a connection, and returns it with TCP_NODELAY set. */
int side_accept(int listener);

/* These wait, and return whether all n bytes were moved. */
bool side_read_full(int fd, void *buffer, size_t n);
bool side_write(int fd, const void *buffer, size_t n);

/* How many tasks can run at once. */
int side_procs(void);

#endif
