/* The hogs: tasks that each try in their own way to keep a P for ever. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The mix draws from the kinds before TREE. */
enum kind {
    LOOP,
    MEMSET,
    MALLOC,
    SLEEP,
    READ,
    MUTEX,
    PINGPONG,
    SPAWN,
    YIELD,
    CHECK,
    NAP,
    LOCK,
    HERD,
    TREE,
    LOCKED_READ,
    KINDS,
    MIXED_KINDS = TREE
};

/* For the kinds that sleep, yield or spawn: each step is that and some computing. A herd's sleep ends on a multiple of
 * `nap`. */
struct rhythm {
    int64_t nap, work;
};

/* On a cache line of its own, so that hogs on different Ps do not slow each other. */
struct hog {
    _Alignas(128) _Atomic uint64_t steps; /* only the hog writes this */
    _Atomic uint64_t rounds;              /* of computing within its steps, in the unit of a loop's steps */
    _Atomic uint64_t lock_waits;
    enum kind kind;
    struct rhythm rhythm;
    int tenant;        /* the index of its role, if the roles have weights */
    int64_t fill_time; /* the CPU time of a step that shows no progress until it ends */
    unsigned seed;
    bool movable;
};

struct kind_traits {
    const char *steps; /* what a hog of this kind counts */
    void (*body)(void *hog);
    int tasks;          /* the most of its tasks that are runnable at once */
    bool blocks_thread; /* so it cannot make the promise that `movable` asks for */
};

extern const struct kind_traits kinds[KINDS];

/* Makes what the hogs share, once each has its kind and rhythm. */
void hogs_prepare(struct hog *hogs, int count, int seed, bool movable);

void hog_start(struct hog *hog);

/* Runs a task that ends at once, with the same function as every hog has, and returns how long that took. */
int64_t hog_time_newcomer(void);

/* Blocks the thread. EINTR is a failure: preemption must not be seen. */
void sleep_raw(int64_t ns);

/* Ends the scenario's process if result, from the call named, is a negative errno value. */
void must(int result, const char *call);
