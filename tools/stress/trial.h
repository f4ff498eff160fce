/* One scenario, as its own process runs it, and the shared memory through which the judge watches. */
#pragma once

#include "hogs.h"
#include "options.h"

#define SLEEP_TIME MILLISECOND

/* Enough for the longest duration and the longest gap after it. Only the pages in use cost memory. */
#define MAX_WAITS (2 * MAX_TIME / SLEEP_TIME)

/* A wait that is measured again and again. */
struct series {
    _Atomic int64_t began;        /* the wait that is going on */
    _Atomic int64_t due;          /* when that should end */
    _Atomic uint64_t count;       /* entries of `waits` that are complete */
    int64_t waits[MAX_WAITS + 1]; /* the last is room for one that never ended */
};

/* Only the trial's process writes here. */
struct board {
    _Atomic int64_t start; /* 0 until the fields below it, and the hogs' kinds, are set */
    int procs;
    int cpus; /* how many of the Ps can really run at once */
    int hog_count;

    _Atomic long peak_threads;
    _Atomic uint64_t peak_stacks;
    _Atomic uint64_t preemptions;
    _Atomic uint64_t handoffs;

    _Atomic uint64_t head_starts[MAX_ROLES]; /* each tenant's rounds when the last hog was started */

    struct hog hogs[MAX_HOGS];
    struct series sleeper, probe;
};

/* Starts the sleeper and the hogs, and keeps the board up to date until the process is killed. */
__attribute__((noreturn)) void trial_run(struct board *board, const struct scenario *scenario,
                                         const struct options *options);
