/* The runtime's own lock. It is held briefly, and only inside the runtime, so its holder is never preempted by cede.
 *
 * Release is a plain store, and the last access to the lock's memory. A sleeper that marks the word just before
 * that store is missed, so sleepers wake by themselves after a moment. */
#pragma once

#include "core/base/base.h"

/* A thread may take only a lock that comes later in this list than all that it holds. Debug builds check that. */
enum lock_rank {
    RANK_START,         /* starting the runtime */
    RANK_PLAIN_WAITERS, /* the list of plain threads that wait for ever */
    RANK_CALL_TIMERS,   /* a heap of timers that call a function */
    RANK_GROUP_TREE,
    RANK_OBJECT,      /* a channel, an fd's record, a bucket of the parking lot */
    RANK_TASK_TIMERS, /* a heap of parked tasks */
    RANK_PLAIN_TASKS, /* the descriptors that plain threads start tasks with */
    RANK_SCHED,       /* its holder makes no system call */
    RANK_RUNQ,
    RANK_PACKER,
    RANK_POOL, /* of descriptors, fibers, stacks or guards */
    RANK_LEAF,
    RANK_CPU_TIMER, /* an M's */
    RANKS
};

enum { LOCK_FREE, LOCK_HELD, LOCK_HELD_WITH_SLEEPERS };

#if defined CEDE_CHECKED || defined CEDE_TIME_LOCKS
#define LOCKS_ARE_NOTED 1
#else
#define LOCKS_ARE_NOTED 0
#endif

struct lock {
    atomic_uint word;
#if LOCKS_ARE_NOTED
    enum lock_rank rank;
#endif
};

void lock_acquire_contended(struct lock *lock);

/* Debug builds check the order here; the benchmark's build times the locks, in lock_time.c. */
void lock_note_acquired(struct lock *lock, enum lock_rank rank);
void lock_note_released(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    unsigned expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->word, &expected, LOCK_HELD, memory_order_acquire,
                                                   memory_order_relaxed);
}

ALWAYS_INLINE void lock_acquire(struct lock *lock, enum lock_rank rank)
{
    if (UNLIKELY(!lock_try(lock))) lock_acquire_contended(lock);
    if (LOCKS_ARE_NOTED) lock_note_acquired(lock, rank);
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    unsigned state = load_relaxed(lock->word);
    ASSERT(state != LOCK_FREE);
    if (LOCKS_ARE_NOTED) lock_note_released(lock);
    store_release(lock->word, LOCK_FREE);
    if (UNLIKELY(state == LOCK_HELD_WITH_SLEEPERS)) os_futex_wake(&lock->word);
}

static inline bool lock_is_held(struct lock *lock)
{
    return load_relaxed(lock->word) != LOCK_FREE;
}
