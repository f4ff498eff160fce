/* A timerfd that any thread may set earlier without waking the thread that waits for it.
 *
 * The thread that it wakes clears it first, then handles what is due, then sets it for what is not. So a setter that
 * found it expired, and did nothing, has its work seen. */
#pragma once

#include "core/base/base.h"

struct timerfd {
    _Atomic int64_t deadline;
    int fd;
} OWN_CACHE_LINE;

static inline void timerfd_bring_forward(struct timerfd *timer, int64_t deadline)
{
    int64_t before = load_relaxed(timer->deadline);
    do
        if (deadline >= before) return;
    while (!atomic_compare_exchange_weak(&timer->deadline, &before, deadline));
    /* Two setters' system calls may pass each other. The one that comes last sees that, and mends it. */
    for (int64_t set = CEDE_FOREVER; deadline != set && deadline != CEDE_FOREVER;
         deadline = atomic_load(&timer->deadline)) {
        race_point();
        os_timerfd_set(timer->fd, set = deadline);
    }
}

static inline void timerfd_clear(struct timerfd *timer)
{
    store_relaxed(timer->deadline, CEDE_FOREVER);
    atomic_thread_fence(memory_order_seq_cst);
}
