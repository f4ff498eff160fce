/* The scenarios: which hogs run together, and what is measured beside them. */
#pragma once

#include "hogs.h"

enum { SCENARIOS = 22, HOGS_PER_PROC = 8, MAX_ROLES = 4 };

/* A wait that a plain thread measures again and again, and the most that the contract allows for it. */
struct probe {
    const char *name, *wording;
    int64_t (*measure)(void);
    int percentile;
    int64_t limit;
};

struct role {
    enum kind kind;
    struct rhythm rhythm;
    int count;       /* 0 for 1 */
    uint32_t weight; /* if the roles have one, each is a tenant: a group of that weight */
};

struct scenario {
    const char *name;
    const char *summary;
    struct role roles[MAX_ROLES]; /* dealt in this order, again and again, until there are enough hogs */
    int role_count;               /* 0 for 1 */
    bool is_mix;                  /* the roles are drawn from the seed instead */
    int hogs_per_proc;            /* 0 for HOGS_PER_PROC */
    int procs;                    /* 0 for the runtime's default */
    const char *max_threads;
    const struct probe *probe;
};

extern const struct scenario scenarios[SCENARIOS];

static inline bool scenario_has_tenants(const struct scenario *scenario)
{
    return scenario->roles[0].weight;
}

/* Gives each hog its kind and rhythm. */
void scenario_cast(const struct scenario *scenario, struct hog *hogs, int count, unsigned seed);
