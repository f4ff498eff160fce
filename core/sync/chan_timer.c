/* Timers and tickers: a channel of one int64_t, with a call timer after its buffer. */
#include "core/sync/chan.h"

struct chan_timer {
    struct call_timer call;
    cede_chan *chan;
    int64_t period; /* 0 for a timer */
};

static struct chan_timer *timer_of(cede_chan *chan)
{
    return (struct chan_timer *)(chan->buffer + sizeof(int64_t));
}

static int64_t tick(struct call_timer *call, int64_t deadline, int64_t now, struct wake_batch *batch)
{
    struct chan_timer *timer = CONTAINER_OF(call, struct chan_timer, call);
    struct wait *receiver = NULL;
    lock_acquire(&timer->chan->head.lock, RANK_OBJECT);
    bool closed = chan_try_send(timer->chan, &now, &receiver) == -EPIPE;
    lock_release(&timer->chan->head.lock);
    if (receiver) wake_batch_add(batch, receiver);
    if (!timer->period || closed) return CEDE_FOREVER;
    return add_saturating(now, timer->period - (now - deadline) % timer->period); /* ticks keep their phase */
}

static void stop_timer(cede_chan *chan)
{
    cede_timer_reset(chan, CEDE_FOREVER);
}

static cede_chan *timer_new(int64_t deadline, int64_t period)
{
    cede_chan *chan = runtime_start() ? NULL : chan_new(sizeof(int64_t), 1, sizeof(struct chan_timer));
    if (!chan) return NULL;
    chan->stop_source = stop_timer;
    struct chan_timer *timer = timer_of(chan);
    *timer = (struct chan_timer){.call.fire = tick, .chan = chan, .period = period};
    struct task *self = runtime_enter(false);
    call_timer_init(&timer->call, self);
    bool set = call_timer_set(&timer->call, deadline);
    runtime_leave(self);
    if (set) return chan;
    cede_chan_free(chan);
    return NULL;
}

cede_chan *cede_timer_new(int64_t deadline)
{
    deadline_check(deadline);
    return timer_new(deadline, 0);
}

cede_chan *cede_ticker_new(int64_t period)
{
    return period > 0 ? timer_new(cede_after(period), period) : NULL;
}

int cede_timer_reset(cede_chan *chan, int64_t deadline)
{
    if (!chan || chan->stop_source != stop_timer) return -EINVAL;
    deadline_check(deadline);
    struct task *self = runtime_enter(false);
    struct call_timer *call = &timer_of(chan)->call;
    call_timer_set(call, CEDE_FOREVER);
    lock_acquire(&chan->head.lock, RANK_OBJECT);
    if (!chan->senders) chan->count = 0;
    lock_release(&chan->head.lock);
    bool set = deadline == CEDE_FOREVER || call_timer_set(call, deadline);
    runtime_leave(self);
    return set ? 0 : -ENOMEM;
}
