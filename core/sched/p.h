/* A P: the right to run tasks, with all that a switch or a spawn needs. */
#pragma once

#include "core/sched/runq.h"
#include "core/sched/timer.h"
#include "core/stack/fiber_pool.h"

/* What is known of the turn that a P is giving. A switch reads no clock, so most turns are timed from when somebody
 * first looked. */
struct turn {
    struct m *m;
    uint64_t number;
    int64_t began;
    int64_t displaceable_from;
    enum { TURN_FRESH, TURN_RESUMED, TURN_FROM_SPENT } origin;
    bool follows_pull; /* it is the first from a run queue that was empty, and was filled from the shared one */
};

/* What a P's own polling has brought lately. */
struct traffic {
    int64_t since;
    uint64_t tasks; /* a bit for each, by its id */
    bool is_dense;
};

enum { READ_SLOTS = 8 };

struct p {
    struct runq runq;

    struct task_cache tasks OWN_CACHE_LINE;
    struct fiber_cache fibers;
    _Atomic uint64_t tasks_started, tasks_ended;
    uint64_t random;
    unsigned wakes; /* since the last that was timed */
    struct trace_ring *trace;
    struct traffic traffic;

    atomic_bool look_around OWN_CACHE_LINE; /* the next pick must consider the shared queues */
    struct m *_Atomic m;
    uint16_t id;
    bool spinning; /* it is counted in sched.searching; its holder writes this */
    _Atomic uint64_t steals;
    _Atomic uint64_t hurried_call; /* see cede_blocking_begin */

    _Atomic uint64_t delays[CEDE_DELAY_BUCKETS] OWN_CACHE_LINE;

    _Atomic uint64_t read_slots[READ_SLOTS] OWN_CACHE_LINE; /* see read_slots.h */

    struct timer_heap timers OWN_CACHE_LINE;
    struct timer_heap call_timers;

    /* Under the scheduler's lock. */
    struct p *next OWN_CACHE_LINE; /* among the idle or the unmanned */
    bool in_use;                   /* false for a surplus P, once it has been given up */
    struct task *lender;           /* whose turn goes on when the tasks that woke are done */
    int64_t lent_at;
    int64_t unmanned_since;
    struct turn turn;
};

extern struct p procs[CEDE_MAX_PROCS];

/* ---- events.c; by the P's holder, in the scheduler. Tasks that wake join the P's queue. ---- */

void p_fire_timers(struct p *p, int64_t now);

/* Says whether it woke a task. */
bool p_poll(struct p *p);

/* For a P with nothing to do. Where events come thick and fast, it lets some gather instead of waking for each. */
bool p_poll_after_gathering(struct p *p);

/* ---- procs.c: who holds each P. All under the scheduler's lock. ---- */

void procs_resize(int count);
void p_attach(struct p *p, struct m *m);

/* Parts the P from its M, and moves its run queue to the shared ones. */
void p_detach(struct p *p);

void p_spill(struct p *p);
void p_make_idle(struct p *p);
void p_stop_spinning(struct p *p);

/* Null if there is none. */
struct p *p_take_idle(void);
struct p *p_take_unmanned(void);

/* Finds a use for a P that has no M: a task that has a thread, a free M, or the idle list. */
void p_dispatch(struct p *p, int64_t now);

/* Hands the P to a task that was taken from a queue with its thread. */
void p_give(struct p *p, struct task *task);

/* Gives unmanned Ps that have waited too long for a free M to tasks that have a thread. */
void procs_reassign_unmanned(int64_t now);

/* Sets an idle P searching, or at the thread limit gives it to a task that has a thread. Says whether it could. */
bool procs_wake_one(void);

/* Finds a P for the tasks in sched.woken: one that is idle, or else one that is computing. */
void procs_serve_woken(void);
