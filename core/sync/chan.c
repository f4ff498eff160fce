#include "core/sync/chan.h"

#include <stdlib.h>

cede_chan *chan_new(size_t elem_size, size_t capacity, size_t extra)
{
    size_t size;
    if (__builtin_mul_overflow(elem_size, capacity, &size) ||
        __builtin_add_overflow(size, sizeof(cede_chan) + extra, &size))
        return NULL;
    cede_chan *chan;
    KEEPING_ERRNO(chan = malloc(size));
    if (chan) *chan = (cede_chan){.elem_size = elem_size, .capacity = capacity, .references = 1};
    return chan;
}

cede_chan *cede_chan_new(size_t elem_size, size_t capacity)
{
    return chan_new(elem_size, capacity, 0);
}

struct chan_wait {
    struct waiter waiter;
    struct wait wait;
};

/* Each of the next three is called with the lock, and drops it. */

ALWAYS_INLINE int wait_with(struct chan_wait *records, cede_chan *chan, void *elem, bool sending, struct task *self,
                            int64_t deadline)
{
    struct waiter **queue = sending ? &chan->senders : &chan->head.waiters;
    records->waiter.wait = &records->wait;
    records->waiter.data = elem;
    wait_init(&records->wait, self, sending ? WAIT_SEND : WAIT_RECEIVE, chan, deadline);
    waiters_push(queue, &records->waiter);
    lock_release(&chan->head.lock);
    int result = wait_park(&records->wait, self);
    if (UNLIKELY(wait_was_cut_short(result))) waiters_leave(queue, &records->waiter, &chan->head.lock);
    return result;
}

/* The element waits behind the records. */
static NOINLINE int wait_off_stack(struct chan_wait *records, cede_chan *chan, void *elem, bool sending,
                                   struct task *self, int64_t deadline)
{
    size_t size = chan->elem_size;
    if (sending) chan_copy(chan, records + 1, elem);
    int result = wait_with(records, chan, records + 1, sending, self, deadline);
    if (!sending && !result && elem) memcpy(elem, records + 1, size);
    records_release(records, NULL, sizeof *records + size);
    return result;
}

ALWAYS_INLINE int wait_in(cede_chan *chan, void *elem, bool sending, struct task *self, int64_t deadline)
{
    if (deadline_has_passed(deadline)) {
        lock_release(&chan->head.lock);
        return -ETIMEDOUT;
    }
    struct chan_wait on_stack, *off_stack = records_place(self, NULL, sizeof on_stack + chan->elem_size);
    if (UNLIKELY(off_stack)) return wait_off_stack(off_stack, chan, elem, sending, self, deadline);
    return wait_with(&on_stack, chan, elem, sending, self, deadline);
}

ALWAYS_INLINE int transfer(cede_chan *chan, void *elem, bool sending, int64_t deadline)
{
    struct task *self = runtime_enter_until(deadline);
    if (UNLIKELY(is_canceled(self, deadline))) {
        runtime_leave(self);
        return -ECANCELED;
    }
    /* Loops poll a channel that says when to stop, and would otherwise fight over its lock. */
    if (!sending && UNLIKELY(deadline <= CEDE_NOWAIT) && chan_is_empty_and_open(chan)) {
        runtime_leave(self);
        return -ETIMEDOUT;
    }
    struct wait *partner = NULL;
    lock_acquire(&chan->head.lock, RANK_OBJECT);
    int result = sending ? chan_try_send(chan, elem, &partner) : chan_try_recv(chan, elem, &partner);
    if (result == -EAGAIN) {
        result = wait_in(chan, elem, sending, self, deadline);
    } else {
        lock_release(&chan->head.lock);
        if (partner) wait_wake(partner, self);
    }
    runtime_leave(self);
    return result;
}

static NOINLINE int transfer_in_order(cede_chan *chan, void *elem, bool sending, int64_t deadline)
{
    order_release(chan_order_key(chan, sending));
    sanitizers_ignore_begin();
    int result = transfer(chan, elem, sending, deadline);
    sanitizers_ignore_end();
    if (!wait_was_cut_short(result)) order_acquire(chan_order_key(chan, !sending));
    return result;
}

int cede_chan_send(cede_chan *chan, const void *elem, int64_t deadline)
{
    STOP_POINT();
    if (UNLIKELY(!chan || (!elem && chan->elem_size))) return -EINVAL;
    if (RACES_ARE_CHECKED) return transfer_in_order(chan, (void *)elem, true, deadline);
    return transfer(chan, (void *)elem, true, deadline);
}

int cede_chan_recv(cede_chan *chan, void *elem, int64_t deadline)
{
    STOP_POINT();
    if (UNLIKELY(!chan)) return -EINVAL;
    if (RACES_ARE_CHECKED) return transfer_in_order(chan, elem, false, deadline);
    return transfer(chan, elem, false, deadline);
}

int chan_close(cede_chan *chan, struct wake_batch *batch)
{
    order_release(chan_order_key(chan, true));
    order_release(chan_order_key(chan, false));
    lock_acquire(&chan->head.lock, RANK_OBJECT);
    int result = chan->head.closed ? -EPIPE : 0;
    __atomic_store_n(&chan->head.closed, true, __ATOMIC_RELEASE);
    atomic_thread_fence(memory_order_release); /* so that a channel is never seen open with its senders gone */
    waiters_claim_all(&chan->head.waiters, -EPIPE, batch);
    waiters_claim_all(&chan->senders, -EPIPE, batch);
    lock_release(&chan->head.lock);
    return result;
}

int cede_chan_close(cede_chan *chan)
{
    if (!chan) return -EINVAL;
    struct task *self = runtime_enter(false);
    struct wake_batch batch = {0};
    int result = chan_close(chan, &batch);
    wait_wake_all(&batch, self);
    runtime_leave(self);
    return result;
}

cede_chan *cede_chan_ref(cede_chan *chan)
{
    if (chan) atomic_fetch_add_explicit(&chan->references, 1, memory_order_relaxed);
    return chan;
}

void cede_chan_free(cede_chan *chan)
{
    if (!chan) return;
    order_release(&chan->references);
    if (atomic_fetch_sub(&chan->references, 1) > 1) return;
    order_acquire(&chan->references);
    if (chan->stop_source) chan->stop_source(chan);
    if (chan->head.waiters || chan->senders) report_fatal("cede_chan_free: the channel still has waiters");
    KEEPING_ERRNO(free(chan));
}

size_t cede_chan_len(const cede_chan *chan)
{
    return chan ? load_racy(chan->count) : 0;
}

size_t cede_chan_cap(const cede_chan *chan)
{
    return chan ? chan->capacity : 0;
}
