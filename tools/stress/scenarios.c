#include "scenarios.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "probes.h"
#include "units.h"

#define BLOCK_TIME (20 * MILLISECOND)
#define HERD_PERIOD (200 * MILLISECOND)

const struct scenario scenarios[] = {
    {"loop", "a loop that makes no calls", .roles = {{.kind = LOOP}}},
    {"memset", "one memset of 256 MiB after another", .roles = {{.kind = MEMSET}}},
    {"malloc", "malloc and free of up to 16 KiB", .roles = {{.kind = MALLOC}}},
    {"sleep", "a raw nanosleep of 20 ms, over and over", .roles = {{SLEEP, .rhythm = {.nap = BLOCK_TIME}}}},
    {"read", "a raw read that blocks for 20 ms, over and over", .roles = {{READ, .rhythm = {.nap = BLOCK_TIME}}}},
    {"mutex", "two tasks that compute alternately under a pthread mutex", .roles = {{.kind = MUTEX}}},
    {"pingpong", "two tasks that wake each other through a channel", .roles = {{.kind = PINGPONG}}},
    {"spawn", "a chain of tasks, each of which starts the next", .roles = {{.kind = SPAWN}}},
    {"yield", "a loop around cede_yield", .roles = {{.kind = YIELD}}},
    {"check", "pairs of tasks, one movable, that check their own results", .roles = {{.kind = CHECK}}},
    {"lock", "two tasks that compute alternately under a cede_mutex", .roles = {{.kind = LOCK}}},
    {"nappers", "sleep 10 ms and compute 2 ms, in far more tasks than fit",
     .roles = {{NAP, .rhythm = {10 * MILLISECOND, 2 * MILLISECOND}}}, .hogs_per_proc = 40},
    {"catnaps", "sleep 1 us and compute 4 ms", .roles = {{NAP, .rhythm = {MICROSECOND, 4 * MILLISECOND}}},
     .hogs_per_proc = 3},
    {"yielders", "yield loops beside quick nappers and a tight loop",
     .roles = {{YIELD, .count = 4}, {NAP, {100 * MICROSECOND, 500 * MICROSECOND}, .count = 4}, {.kind = LOOP}},
     .role_count = 3, .hogs_per_proc = 9},
    {"shares", "tight loops, and one in nine that sleeps 1 ns every 3 ms",
     .roles = {{NAP, .rhythm = {1, 3 * MILLISECOND}}, {LOOP, .count = 8}}, .role_count = 2, .hogs_per_proc = 9},
    {"herd", "tasks that wake together and compute 30 ms", .roles = {{HERD, .rhythm = {HERD_PERIOD, 30 * MILLISECOND}}},
     .hogs_per_proc = 150},
    {"backlog", "a backlog of loops, and quick tasks with the same function and starter", .roles = {{.kind = LOOP}},
     .hogs_per_proc = 150, .probe = &newcomer_probe},
    {"tree", "a fork-join tree of depth 22, and quick tasks from a plain thread", .roles = {{.kind = TREE}},
     .hogs_per_proc = 1, .probe = &newcomer_probe},
    {"timers", "four timers 100 us apart, whose tasks then block, on 8 idle Ps",
     .roles = {{NAP, .rhythm = {.nap = 100 * MILLISECOND}}}, .hogs_per_proc = 1, .procs = 8, .probe = &timer_probe},
    {"locked", "cede_read on a locked thread, in as many tasks as there may be threads",
     .roles = {{LOCKED_READ, .rhythm = {.nap = BLOCK_TIME}}}, .procs = 1, .max_threads = "8"},
    {"tenants", "weighted groups: a few loops against many that nap, yield or spawn",
     .roles = {{LOOP, .count = 2, .weight = 500},
               {NAP, {1, 3 * MILLISECOND}, 6, 100},
               {YIELD, {.work = MILLISECOND}, 4, 250},
               {SPAWN, {.work = MILLISECOND}, 4, 150}},
     .role_count = 4, .hogs_per_proc = 16},
    {"mix", "hogs of all kinds and rhythms together, drawn from the seed", .is_mix = true, .hogs_per_proc = 16},
};

static void deal_roles(const struct scenario *scenario, struct hog *hogs, int count)
{
    for (int i = 0, next = 0; i < count; next = (next + 1) % MAX(scenario->role_count, 1)) {
        const struct role *role = &scenario->roles[next];
        for (int end = MIN(i + MAX(role->count, 1), count); i < end; i++) {
            hogs[i].kind = role->kind;
            hogs[i].rhythm = role->rhythm;
            hogs[i].tenant = role->weight ? next : 0;
        }
    }
}

/* Each order of magnitude is as likely as the next. */
static int64_t draw_time(unsigned *seed, int64_t least, int64_t most)
{
    return (int64_t)((double)least * pow((double)most / (double)least, (double)rand_r(seed) / RAND_MAX));
}

static struct rhythm draw_rhythm(enum kind kind, unsigned *seed)
{
    int64_t nap = draw_time(seed, 100, BLOCK_TIME), work = draw_time(seed, 10 * MICROSECOND, 30 * MILLISECOND);
    if (kind == NAP || kind == SLEEP) return (struct rhythm){nap, work};
    if (kind == HERD) return (struct rhythm){HERD_PERIOD, work};
    return (struct rhythm){.nap = kind == READ ? BLOCK_TIME : 0};
}

/* Every kind comes once, in a shuffled order. The rest are of a few kinds only, so that seeds differ in what prevails.
 */
static void draw_roles(struct hog *hogs, int count, unsigned seed)
{
    enum { PREVAILING_MAX = 4 };
    enum kind deck[MIXED_KINDS] = {0};
    for (enum kind kind = 0; kind < MIXED_KINDS; kind++) {
        int place = rand_r(&seed) % ((int)kind + 1);
        deck[kind] = deck[place];
        deck[place] = kind;
    }
    int prevailing = 1 + rand_r(&seed) % PREVAILING_MAX;
    for (int i = 0; i < count; i++) {
        hogs[i].kind = deck[i < MIXED_KINDS ? i : rand_r(&seed) % prevailing];
        hogs[i].rhythm = draw_rhythm(hogs[i].kind, &seed);
    }
}

void scenario_cast(const struct scenario *scenario, struct hog *hogs, int count, unsigned seed)
{
    if (scenario->is_mix)
        draw_roles(hogs, count, seed);
    else
        deal_roles(scenario, hogs, count);
}
