/* A P: the right to run tasks, with all that a switch or a spawn needs. */
#pragma once

#include "core/sched/cpu_group.h"
#include "core/sched/m.h"
#include "core/sched/task_pool.h"
#include "core/sched/timer.h"
#include "core/stack/fiber_pool.h"

/* Changed under the scheduler's lock. Only in the last two may its run queue hold tasks. */
enum p_state {
    P_UNUSED, /* past the number of Ps */
    P_IDLE,
    P_NEEDS_M, /* the next free M will take it */
    P_RUNNING,
    P_STATES
};

/* Why the P's next switch must take the slow path. */
enum p_attention {
    ATTENTION_TIMED = 1,     /* the present run began with a lap of the meter */
    ATTENTION_TICK = 2,      /* sysmon has ticked */
    ATTENTION_END_SLICE = 4, /* the policy has other tasks for it */
};

enum { READ_SLOTS = 8 };

struct p {
    struct runq runq;

    struct task_cache tasks OWN_CACHE_LINE;
    struct fiber_cache fibers;
    _Atomic uint64_t tasks_started, tasks_ended;
    uint64_t random;
    unsigned wakes;          /* since the last that was timed */
    unsigned timed_switches; /* left until the next tick */
    struct group_reserve groups;
    struct trace_ring *trace;

    atomic_uint attention OWN_CACHE_LINE;
    struct m *_Atomic m;
    uint16_t id;
    bool spinning; /* it is counted in sched.searching; its holder writes this */
    _Atomic uint64_t steals;
    _Atomic uint64_t marked_call; /* see cede_blocking_begin */

    _Atomic uint64_t delays[CEDE_DELAY_BUCKETS] OWN_CACHE_LINE;
    _Atomic uint64_t delay_sum_us;

    _Atomic uint64_t read_slots[READ_SLOTS] OWN_CACHE_LINE; /* see read_slots.h */

    struct timer_heap timers OWN_CACHE_LINE;
    struct timer_heap call_timers;

    /* Under the scheduler's lock. */
    enum p_state state OWN_CACHE_LINE;
    LIST_ENTRY(p) link; /* among the Ps of that state */
    bool is_being_retaken;
    struct share *also_charged; /* that of a lock's holder, which runs in its waiter's share; else null */
    struct slice slice;
    /* A switch takes no lock, so a run is timed from when somebody first sees its schedtick. */
    struct run run;
    uint64_t run_schedtick;
};

extern struct p procs[CEDE_MAX_PROCS];

struct p_counts {
    atomic_int in_state[P_STATES];
    atomic_int wanted; /* the number of Ps */
    atomic_int ever;   /* procs[] beyond this have never been used */
};

extern HIDDEN struct p_counts p_counts;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared
#define FOR_EACH_P(p) for (struct p *p = procs, *end_##p = procs + load_acquire(p_counts.ever); p < end_##p; p++)

static inline int p_count(enum p_state state)
{
    return load_relaxed(p_counts.in_state[state]);
}

static inline int p_count_wanted(void)
{
    return load_relaxed(p_counts.wanted);
}

static inline bool p_is_surplus(const struct p *p)
{
    return p->id >= p_count_wanted();
}

static inline void p_call_attention(struct p *p, enum p_attention attention)
{
    if (!(load_relaxed(p->attention) & attention)) atomic_fetch_or(&p->attention, attention);
}

/* By the P's holder, for a task that has been ready to run since then. */
void p_note_delay(struct p *p, int64_t ready_at, unsigned weight);

/* The rest need the scheduler's lock. */

/* Checks the change, and keeps the counts and lists. */
void p_set_state(struct p *p, enum p_state state);

/* The P that came into the state last, or null. */
struct p *p_first(enum p_state state);

void procs_resize(int count);
