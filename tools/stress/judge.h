/* Runs a scenario in a child process, and decides from outside whether anyone starved. */
#pragma once

#include "options.h"

/* Lateness below 10 us, below 100 us, and so on up to 1 s, and the rest. */
enum { BUCKETS = 7 };
#define FIRST_BUCKET_BELOW (10 * MICROSECOND)

struct result {
    int scenario;
    char failure[64]; /* empty, or how the child ended before its time */
    int procs;
    int hogs;
    int64_t elapsed;
    int64_t allowed_gap;

    uint64_t wakeups;
    int64_t p50, p99, worst; /* these and the histogram include a wake-up that never came */
    uint64_t histogram[BUCKETS];
    bool sleeper_starved;

    int64_t hog_gap; /* the longest that any hog stood still */
    int starved_hogs;
    double fairness; /* Jain's index of the steps, for the kind of hog where it is lowest */
    int hogs_of_kind[KINDS];
    uint64_t work[KINDS];

    long threads;
    uint64_t preemptions;
    uint64_t handoffs;
    uint64_t lock_waits;
};

static inline bool result_passed(const struct result *result)
{
    return !result->failure[0] && !result->sleeper_starved && !result->starved_hogs;
}

struct result judge_scenario(int scenario, const struct options *options);
