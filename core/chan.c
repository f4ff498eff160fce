#include "core/chan.h"

#include <stdlib.h>

cede_chan *cede_chan_new(size_t elem_size, size_t capacity)
{
    size_t size;
    if (__builtin_mul_overflow(elem_size, capacity, &size) || __builtin_add_overflow(size, sizeof(cede_chan), &size))
        return NULL;
    int saved_errno = errno;
    cede_chan *chan = malloc(size);
    errno = saved_errno;
    if (chan) *chan = (cede_chan){.elem_size = elem_size, .capacity = capacity};
    return chan;
}

/* Called with the lock, which it drops. */
ALWAYS_INLINE int wait_in(cede_chan *chan, struct waiter **queue, void *elem, struct task *self, int64_t deadline)
{
    if (deadline_has_passed(deadline)) {
        lock_release(&chan->lock);
        return -ETIMEDOUT;
    }
    struct wait wait;
    struct waiter waiter = {.wait = &wait, .data = elem};
    wait_init(&wait, self, deadline);
    waiters_push(queue, &waiter);
    lock_release(&chan->lock);
    int result = wait_park(&wait, self, deadline);
    if (UNLIKELY(result == -ETIMEDOUT)) {
        lock_acquire(&chan->lock);
        if (waiter.next) waiters_remove(queue, &waiter);
        lock_release(&chan->lock);
    }
    return result;
}

ALWAYS_INLINE int transfer(cede_chan *chan, void *elem, bool sending, int64_t deadline)
{
    struct task *self = runtime_enter_until(deadline);
    struct wait *partner = NULL;
    lock_acquire(&chan->lock);
    int result = sending ? chan_try_send(chan, elem, &partner) : chan_try_recv(chan, elem, &partner);
    if (result == -EAGAIN) {
        result = wait_in(chan, sending ? &chan->senders : &chan->receivers, elem, self, deadline);
    } else {
        lock_release(&chan->lock);
        if (partner) wait_wake(partner, self);
    }
    runtime_leave(self);
    return result;
}

int cede_chan_send(cede_chan *chan, const void *elem, int64_t deadline)
{
    if (UNLIKELY(!chan || (!elem && chan->elem_size))) return -EINVAL;
    return transfer(chan, (void *)elem, true, deadline);
}

int cede_chan_recv(cede_chan *chan, void *elem, int64_t deadline)
{
    if (UNLIKELY(!chan)) return -EINVAL;
    return transfer(chan, elem, false, deadline);
}

int cede_chan_close(cede_chan *chan)
{
    if (!chan) return -EINVAL;
    struct task *self = runtime_enter(false);
    struct wake_batch batch = {0};
    lock_acquire(&chan->lock);
    int result = chan->closed ? -EPIPE : 0;
    chan->closed = true;
    waiters_claim_all(&chan->receivers, -EPIPE, &batch);
    waiters_claim_all(&chan->senders, -EPIPE, &batch);
    lock_release(&chan->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
    return result;
}

void cede_chan_free(cede_chan *chan)
{
    if (!chan) return;
    if (chan->receivers || chan->senders) report_fatal("cede_chan_free: the channel still has waiters");
    int saved_errno = errno;
    free(chan);
    errno = saved_errno;
}
