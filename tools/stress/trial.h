/* One scenario, as its own process runs it, and the shared memory through which the judge watches. */
#pragma once

#include "hogs.h"
#include "options.h"

#define SLEEP_TIME MILLISECOND

/* Enough for the longest duration and the longest gap after it. Only the pages in use cost memory. */
#define MAX_WAKEUPS (2 * MAX_TIME / SLEEP_TIME)

/* Only the trial's process writes here. */
struct board {
    _Atomic int64_t start; /* 0 until the fields below it, and the hogs' kinds, are set */
    int procs;
    int cpus; /* how many of the Ps can really run at once */
    int hog_count;
    int64_t longest_step;

    _Atomic long peak_threads;
    _Atomic uint64_t preemptions;
    _Atomic uint64_t handoffs;

    struct hog hogs[MAX_HOGS];

    _Atomic int64_t due;               /* when the sleeper should next run */
    _Atomic uint64_t wakeups;          /* entries of `lateness` that are complete */
    int64_t lateness[MAX_WAKEUPS + 1]; /* the last is room for a wake-up that never came */
};

/* Starts the sleeper and the hogs, and keeps the board up to date until the process is killed. */
__attribute__((noreturn)) void trial_run(struct board *board, int scenario, const struct options *options);
