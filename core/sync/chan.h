/* A channel's state, and the steps that complete a send or a receive at once.
 * Invariant: receivers wait only while the buffer is empty, and senders only while it is full. */
#pragma once

#include <string.h>

#include "core/sched/wait.h"

struct cede_chan {
    struct cancellation head;         /* the lock, whether it is closed, and the receivers */
    void (*stop_source)(cede_chan *); /* if the runtime sends to it: called before it is freed */
    size_t elem_size, capacity;
    size_t count, first;
    struct waiter *senders; /* a waiter's data is the element */
    atomic_size_t references;
    char buffer[];
};

/* With `extra` bytes after the buffer. */
cede_chan *chan_new(size_t elem_size, size_t capacity, size_t extra);

/* Inside the runtime. Returns 0, or -EPIPE if it was closed already. */
int chan_close(cede_chan *chan, struct wake_batch *batch);

/* For TSan, an operation releases its own side's key and acquires the other's. Closing releases both. */
static inline void *chan_order_key(cede_chan *chan, bool sending)
{
    return sending ? (void *)&chan->head : &chan->senders;
}

static inline bool chan_is_closed(cede_chan *chan)
{
    bool closed = __atomic_load_n(&chan->head.closed, __ATOMIC_ACQUIRE);
    if (closed) order_acquire(chan_order_key(chan, true));
    return closed;
}

/* Needs no lock. A channel never reopens, so one that is open now was open when it was seen empty. */
static inline bool chan_is_empty_and_open(cede_chan *chan)
{
    bool is_empty = chan->capacity ? !load_racy(chan->count) : !load_racy(chan->senders);
    atomic_thread_fence(memory_order_acquire);
    return is_empty && !load_racy(chan->head.closed);
}

/* The channel that is closed to cancel the task; null outside a group and inside a shield. */
static inline cede_chan *cancel_chan_of(struct task *task)
{
    _Static_assert(offsetof(cede_chan, head) == 0, "null must stay null");
    return (cede_chan *)task->fiber->cancel;
}

/* Whether a cancellable call with this deadline must fail. `self` may be null. */
static inline bool is_canceled(struct task *self, int64_t deadline)
{
    if (!self || LIKELY(!self->traits.in_group) || !self->fiber->cancel) return false;
    return deadline > CEDE_NOWAIT && chan_is_closed(cancel_chan_of(self));
}

ALWAYS_INLINE void chan_copy(const cede_chan *chan, void *to, const void *from)
{
    if (UNLIKELY(!to)) return;
    if (chan->elem_size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (chan->elem_size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (chan->elem_size)
        memcpy(to, from, chan->elem_size);
}

ALWAYS_INLINE void chan_append(cede_chan *chan, const void *elem)
{
    size_t slot = chan->first + chan->count++;
    if (slot >= chan->capacity) slot -= chan->capacity;
    chan_copy(chan, chan->buffer + slot * chan->elem_size, elem);
}

/* Both need the lock, and return 0, -EPIPE or -EAGAIN. If they set *partner, wake it after unlocking. */

ALWAYS_INLINE int chan_try_send(cede_chan *chan, const void *elem, struct wait **partner)
{
    if (UNLIKELY(chan->head.closed)) return -EPIPE;
    struct waiter *receiver = waiters_claim_one(&chan->head.waiters, 0);
    if (receiver) {
        chan_copy(chan, receiver->data, elem);
        *partner = receiver->wait;
        return 0;
    }
    if (chan->count == chan->capacity) return -EAGAIN;
    chan_append(chan, elem);
    return 0;
}

ALWAYS_INLINE int chan_try_recv(cede_chan *chan, void *elem, struct wait **partner)
{
    struct waiter *sender = waiters_claim_one(&chan->senders, 0);
    if (sender) *partner = sender->wait;
    if (chan->count) {
        char *oldest = chan->buffer + chan->first * chan->elem_size;
        chan_copy(chan, elem, oldest);
        /* The buffer was full if a sender waits, and stays so: chan_is_empty_and_open must not see the count dip. */
        if (sender)
            chan_copy(chan, oldest, sender->data);
        else
            chan->count--;
        if (++chan->first == chan->capacity) chan->first = 0;
        return 0;
    }
    if (!sender) return chan->head.closed ? -EPIPE : -EAGAIN;
    chan_copy(chan, elem, sender->data);
    return 0;
}
