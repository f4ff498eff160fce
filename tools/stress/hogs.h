/* The hogs: tasks that each try in their own way to keep a P for ever. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Every scenario before MIX is also a kind of hog. */
enum { LOOP, MEMSET, MALLOC, SLEEP, READ, MUTEX, PINGPONG, SPAWN, YIELD, CHECK, MIX, SCENARIOS, KINDS = MIX };

/* On a cache line of its own, so that hogs on different Ps do not slow each other. */
struct hog {
    _Alignas(128) _Atomic uint64_t steps; /* only the hog writes this */
    _Atomic uint64_t lock_waits;
    int kind;
    unsigned seed;
    bool movable;
};

struct scenario {
    const char *name;
    const char *summary;
    const char *steps; /* what a hog of this kind counts */
    void (*body)(void *hog);
    bool blocks_thread; /* so it cannot make the promise that `movable` asks for */
};

extern const struct scenario scenarios[SCENARIOS];

/* Gives each hog its kind and makes what they share. Returns the time that the longest step takes, undisturbed. */
int64_t hogs_prepare(struct hog *hogs, int count, int scenario, int seed, bool movable);

void hog_start(struct hog *hog);

/* Ends the scenario's process if result, from the call named, is a negative errno value. */
void must(int result, const char *call);
