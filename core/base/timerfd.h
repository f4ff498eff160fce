/* An alarm clock that any thread may set earlier without waking the thread that waits for it.
 *
 * Whoever answers it clears it first, then looks at what is due, then sets it for what is not. So a setter that found
 * it ringing, and did nothing, has its work seen. */
#pragma once

#include "core/base/lock.h"

struct alarm {
    _Atomic int64_t deadline;
    struct lock lock; /* keeps the fd's setting equal to the deadline */
    int fd;
} OWN_CACHE_LINE;

static inline void alarm_bring_forward(struct alarm *alarm, int64_t deadline)
{
    if (deadline >= PEEK(alarm->deadline)) return;
    lock_acquire(&alarm->lock);
    if (deadline < PEEK(alarm->deadline)) {
        POKE(alarm->deadline, deadline);
        os_alarm_set(alarm->fd, deadline);
    }
    lock_release(&alarm->lock);
}

static inline void alarm_clear(struct alarm *alarm)
{
    lock_acquire(&alarm->lock);
    POKE(alarm->deadline, CEDE_FOREVER);
    lock_release(&alarm->lock);
    atomic_thread_fence(memory_order_seq_cst);
}
