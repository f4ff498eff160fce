/* What all Ps and Ms share.
 *
 * A switch or a spawn touches only its own P. Everything else happens under one lock: a slice beginning or ending, a P
 * changing hands, an M going to sleep. Nobody has to remember whom to wake, since sched_unlock sees to these:
 *
 *  - While a task waits in the policy and a P is idle, some P is on its way to that task.
 *  - For each P that needs an M, a free M is on its way, or the spawner is.
 *  - While a P is idle, a free M is in the netpoller or on its way there, if there is one. */
#pragma once

#include "core/sched/p.h"

struct sched {
    /* Read on hot paths, written seldom. */
    atomic_int searching; /* spinning Ps, and the napping M; while there is one, a push to a run queue wakes nobody */
    atomic_bool threads_are_scarce; /* see admission.c */
    ptrdiff_t errno_offset;
    uint64_t fp_modes;     /* that tasks start with */
    signal_mask task_mask; /* the default: the first user's */

    atomic_bool waiting OWN_CACHE_LINE; /* whether a queued task could run, at the last unlock */

    struct lock lock OWN_CACHE_LINE;
    struct share_tree shares;
    struct task_list held; /* see admission.c */
    struct m *napper;
    bool creation_failed;   /* the spawner's last try */
    bool creation_is_stuck; /* a P has waited too long for a new M */
    bool spinner_is_wanted; /* for a run queue; it starts once a P is idle and an M can be had */
    bool poller_is_called;  /* netpoll_break has been called, and no M has left the netpoller since */
    bool has_changed;       /* some M or P has changed its state, or something below is set */
    uint64_t slices_begun;
    int64_t sysmon_knows_review_at;

    /* System calls, which are left to sched_unlock. */
    struct m *to_wake, *to_signal;
    bool wake_sysmon, report_limit;
};

struct counters {
    _Atomic uint64_t kept_thread, switched, borrowed, backstops, declined, cooperative, handoffs;
};

extern HIDDEN struct sched sched;
extern struct counters counters;

#define COUNT(counter) atomic_fetch_add_explicit(&counters.counter, 1, memory_order_relaxed)
#define ASSERT_SCHED_LOCKED() ASSERT(lock_is_held(&sched.lock))

static inline void sched_lock(void)
{
    lock_acquire(&sched.lock, RANK_SCHED);
}

void sched_unlock(void);

/* Has sched_unlock wake the M. */
static inline void sched_wake_later(struct m *m)
{
    m->next_to_wake = sched.to_wake;
    sched.to_wake = m;
}

/* Under the lock, for a task that is about to be queued in the share: counts its thread, if it keeps one. */
static inline void task_count_thread_in(struct task *task, struct share *share)
{
    if (!task->keeps_thread) return;
    task->fiber->queued_in = share;
    share->policy.threads++;
}

/* Under the lock. */
static inline int sched_spinners(void)
{
    return atomic_load(&sched.searching) - (sched.napper != NULL);
}
