#include "core/diag/diag.h"
#include "core/sync/chan.h"

const char *const wait_reason_names[WAIT_REASONS] = {
    [WAIT_MUTEX] = "mutex",   [WAIT_RWLOCK] = "rwlock",  [WAIT_GROUP] = "wait group",
    [WAIT_SLEEP] = "sleep",   [WAIT_SEND] = "chan send", [WAIT_RECEIVE] = "chan receive",
    [WAIT_SELECT] = "select", [WAIT_COND] = "cond",      [WAIT_FD] = "fd",
};

/* The states of wait.woken. */
enum { THREAD_AWAKE, THREAD_ASLEEP, THREAD_WOKEN };

static void wait_as_thread(struct wait *wait)
{
    unsigned awake = THREAD_AWAKE;
    atomic_compare_exchange_strong(&wait->woken, &awake, THREAD_ASLEEP);
    for (int64_t deadline = wait->deadline; LOAD_ACQUIRE(wait->woken) != THREAD_WOKEN;) {
        if (os_futex_wait(&wait->woken, THREAD_ASLEEP, deadline)) continue;
        if (wait_claim(wait, -ETIMEDOUT)) break;
        deadline = CEDE_FOREVER; /* the event won, and its waker still uses the wait */
    }
}

static bool is_on_stack(struct task *task, const void *address)
{
    return span_holds(fiber_stack(task->fiber), (uintptr_t)address);
}

static int park(struct wait *wait, struct task *self)
{
    if (!self) {
        struct stuck_thread record;
        deadlock_add_thread(&record, wait);
        wait_as_thread(wait);
        deadlock_remove_thread(&record);
        return PEEK(wait->result);
    }
    self->fiber->wait = wait;
    if (wait->task) {
        bool timed = wait->deadline != CEDE_FOREVER;
        if (timed) timer_add(task_p(self), &self->timer, wait->deadline);
        if (task_is_packable(self) && !is_on_stack(self, wait) && !is_on_stack(self, wait->object))
            pack_offer(self->fiber);
        task_suspend(self);
        if (task_is_packable(self)) POKE(self->fiber->packable_since, 0);
        if (timed && PEEK(wait->result) != -ETIMEDOUT) timer_remove(&self->timer);
    } else {
        preempt_leave_p(self);
        signal_mask mask = os_signals_set(SIGNALS_ALL); /* no handler of the program's runs without a P */
        wait_as_thread(wait);
        preempt_regain_p(self);
        os_signals_set(mask);
    }
    return wait_end(wait, self);
}

/* A cancellation is the closing of a channel, from which the task waits to receive as well. */
static int park_cancellably(struct wait *wait, struct task *self, cede_chan *cancel)
{
    struct waiter *waiter = &wait->for_cancellation;
    *waiter = (struct waiter){.wait = wait};
    lock_acquire(&cancel->lock);
    bool canceled = cancel->closed && wait_claim(wait, -ECANCELED);
    if (!canceled) waiters_push(&cancel->receivers, waiter);
    lock_release(&cancel->lock);
    if (canceled) return -ECANCELED;
    int result = park(wait, self);
    if (wait->winner == waiter) return -ECANCELED;
    waiters_leave(&cancel->receivers, waiter, &cancel->lock);
    return result;
}

int wait_park_slow(struct wait *wait, struct task *self)
{
    cede_chan *cancel = self && wait->reason >= WAIT_SLEEP ? self->fiber->cancel : NULL;
    if (!cancel) return park(wait, self);
    int result = park_cancellably(wait, self, cancel);
    if (result == -ECANCELED) order_acquire(chan_order_key(cancel, true));
    return result;
}

void wait_wake_slow(struct wait *wait)
{
    race_point();
    if (wait->task) {
        struct task_list woken = {0};
        wait_sample(wait, 1, os_now());
        list_push(&woken, wait->task);
        sched_submit_woken(&woken);
    } else if (atomic_exchange(&wait->woken, THREAD_WOKEN) == THREAD_ASLEEP) {
        os_futex_wake(&wait->woken);
    }
}

void wake_batch_add(struct wake_batch *batch, struct wait *wait)
{
    if (wait->task) {
        if (!batch->began) batch->began = os_now();
        wait_sample(wait, 1, batch->began);
        list_push(&batch->tasks, wait->task);
    } else {
        wait->next_to_wake = batch->threads;
        batch->threads = wait;
    }
}

void waiters_claim_all(struct waiter **queue, int result, struct wake_batch *batch)
{
    for (struct waiter *waiter; (waiter = waiters_claim_one(queue, result));) wake_batch_add(batch, waiter->wait);
}

static void wake_threads(struct wake_batch *batch)
{
    for (struct wait *wait = batch->threads, *next; wait; wait = next) {
        next = wait->next_to_wake;
        wait_wake_slow(wait);
    }
}

void wake_batch_collect(struct wake_batch *batch, struct task_list *woken)
{
    wake_threads(batch);
    list_move_all(woken, &batch->tasks);
}

void wait_wake_all(struct wake_batch *batch, struct task *self)
{
    wake_threads(batch);
    if (!batch->tasks.head) return;
    if (!self) {
        sched_submit_woken(&batch->tasks);
        return;
    }
    if (TRACING) trace_wakes(task_p(self), &batch->tasks);
    struct runq *q = &task_p(self)->runq;
    if (list_count(&batch->tasks) == 1)
        runq_push_next(q, batch->tasks.head);
    else
        runq_fill(q, &q->ready, &batch->tasks, SIZE_MAX);
    sched_wake_helper();
}
