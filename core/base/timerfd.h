/* A timerfd that any thread may set earlier without waking the thread that waits for it.
 *
 * The thread that it wakes clears it first, then handles what is due, then sets it for what is not. So a setter that
 * found it expired, and did nothing, has its work seen. */
#pragma once

#include "core/base/lock.h"

struct timerfd {
    _Atomic int64_t deadline;
    struct lock lock; /* keeps the fd's setting equal to the deadline */
    int fd;
} OWN_CACHE_LINE;

static inline void timerfd_bring_forward(struct timerfd *timer, int64_t deadline)
{
    if (deadline >= load_relaxed(timer->deadline)) return;
    lock_acquire(&timer->lock, RANK_LEAF);
    if (deadline < load_relaxed(timer->deadline)) {
        store_relaxed(timer->deadline, deadline);
        os_timerfd_set(timer->fd, deadline);
    }
    lock_release(&timer->lock);
}

static inline void timerfd_clear(struct timerfd *timer)
{
    lock_acquire(&timer->lock, RANK_LEAF);
    store_relaxed(timer->deadline, CEDE_FOREVER);
    lock_release(&timer->lock);
    atomic_thread_fence(memory_order_seq_cst);
}
