/* The runtime's own lock. It is held briefly, and only inside the runtime, so its holder is never preempted by cede.
 *
 * The order in which locks are taken is in docs/design.md.
 *
 * Release is a plain store, and the last access to the lock's memory. A sleeper that marks the word just before
 * that store is missed, so sleepers wake by themselves after a moment. */
#pragma once

#include "core/base/base.h"

enum { LOCK_FREE, LOCK_HELD, LOCK_HELD_WITH_SLEEPERS };

struct lock {
    atomic_uint word;
};

void lock_acquire_contended(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    unsigned expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->word, &expected, LOCK_HELD, memory_order_acquire,
                                                   memory_order_relaxed);
}

ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_try(lock))) lock_acquire_contended(lock);
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    unsigned state = PEEK(lock->word);
    ASSERT(state != LOCK_FREE);
    STORE_RELEASE(lock->word, LOCK_FREE);
    if (UNLIKELY(state == LOCK_HELD_WITH_SLEEPERS)) os_futex_wake(&lock->word);
}

static inline bool lock_is_held(struct lock *lock)
{
    return PEEK(lock->word) != LOCK_FREE;
}
