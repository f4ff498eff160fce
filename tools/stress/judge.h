/* Runs a scenario in a child process, and decides from outside whether anyone starved. */
#pragma once

#include "options.h"

/* Lateness below 10 us, below 100 us, and so on up to 1 s, and the rest. */
enum { BUCKETS = 7 };
#define FIRST_BUCKET_BELOW (10 * MICROSECOND)

/* What a rule of the contract bounds, and its bound. */
struct figure {
    const char *name, *wording;
    int64_t value, limit;
    bool is_time;
};

enum { MAX_FIGURES = 8 };

struct tenant {
    uint32_t weight;
    double cpus; /* what its weight entitles it to */
    int64_t cpu_time, due;
    int64_t hog_wait, allowed_gap;
};

struct result {
    const struct scenario *scenario;
    char failure[64]; /* empty, or how the child ended before its time */
    int procs;
    int hogs;
    int64_t elapsed;
    int64_t allowed_gap;

    uint64_t wakeups;
    int64_t p50, p99, worst; /* these and the histogram include a wake-up that never came */
    uint64_t histogram[BUCKETS];
    bool sleeper_starved;

    int64_t hog_gap;  /* the longest that any hog stood still */
    int64_t hog_wait; /* the same, less the time that the hog's own step may take */
    int starved_hogs;
    double fairness; /* Jain's index of the steps, among hogs that are alike, where it is lowest */
    int hogs_of_kind[KINDS];
    uint64_t work[KINDS];

    struct tenant tenants[MAX_ROLES];
    int tenant_count;

    struct figure figures[MAX_FIGURES];
    int figure_count;
    bool figures_are_judged;
    bool probe_starved;

    long threads;
    uint64_t preemptions;
    uint64_t handoffs;
    uint64_t lock_waits;
};

static inline bool result_starved(const struct result *result)
{
    return result->sleeper_starved || result->probe_starved || result->starved_hogs;
}

static inline bool result_breaks(const struct result *result, const struct figure *figure)
{
    return result->figures_are_judged && figure->value > figure->limit;
}

static inline bool result_passed(const struct result *result)
{
    for (int i = 0; i < result->figure_count; i++)
        if (result_breaks(result, &result->figures[i])) return false;
    return !result->failure[0] && !result_starved(result);
}

struct result judge_scenario(const struct scenario *scenario, const struct options *options);
