#include "core/base/lock.h"

enum { FIRST_PAUSES = 32, LAST_PAUSES = 256 };

#define LONGEST_SLEEP (500 * CEDE_US)

void lock_acquire_contended(struct lock *lock)
{
    /* Backing off lets the holder do a run of work while the cache line is its own. */
    for (int pauses = FIRST_PAUSES; pauses <= LAST_PAUSES; pauses *= 2) {
        for (int i = 0; i < pauses; i++) cpu_relax();
        if (!lock_is_held(lock) && lock_try(lock)) return;
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_HELD_WITH_SLEEPERS, memory_order_acquire) != LOCK_FREE)
        os_futex_wait(&lock->word, LOCK_HELD_WITH_SLEEPERS, os_now() + LONGEST_SLEEP);
}

#if defined CEDE_CHECKED && !defined CEDE_TIME_LOCKS

static _Thread_local unsigned ranks_held __attribute__((tls_model("initial-exec")));

NOINLINE void lock_note_acquired(struct lock *lock, enum lock_rank rank)
{
    if (ranks_held >> rank) report_fatal("a lock of rank %d is taken out of order, after ranks %#x", rank, ranks_held);
    ranks_held |= 1U << rank;
    lock->rank = rank;
    if (rank == RANK_SCHED) os_forbid_system_calls(true);
}

NOINLINE void lock_note_released(struct lock *lock)
{
    ranks_held &= ~(1U << lock->rank);
    if (lock->rank == RANK_SCHED) os_forbid_system_calls(false);
}

#endif
