#include "core/chan.h"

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

static int park(struct wait *wait, struct task *self)
{
    if (!self) {
        wait_as_thread(wait);
        return PEEK(wait->result);
    }
    self->fiber->wait = wait;
    if (wait->task) {
        bool timed = wait->deadline != CEDE_FOREVER;
        if (timed) timer_add(task_p(self), &self->timer, wait->deadline);
        task_suspend(self, false);
        if (timed && PEEK(wait->result) != -ETIMEDOUT) timer_remove(&self->timer);
    } else {
        preempt_leave_p(self);
        wait_as_thread(wait);
        preempt_regain_p(self);
    }
    self->fiber->wait = NULL;
    return PEEK(wait->result);
}

/* A cancellation is the closing of a channel, from which the task waits to receive as well. */
static int park_cancellably(struct wait *wait, struct task *self, cede_chan *cancel)
{
    struct waiter waiter = {.wait = wait};
    lock_acquire(&cancel->lock);
    bool canceled = cancel->closed && wait_claim(wait, -ECANCELED);
    if (!canceled) waiters_push(&cancel->receivers, &waiter);
    lock_release(&cancel->lock);
    if (canceled) return -ECANCELED;
    int result = park(wait, self);
    if (wait->winner == &waiter) return -ECANCELED;
    waiters_leave(&cancel->receivers, &waiter, &cancel->lock);
    return result;
}

int wait_park_slow(struct wait *wait, struct task *self)
{
    cede_chan *cancel = self && wait->reason >= WAIT_SLEEP ? self->fiber->cancel : NULL;
    return cancel ? park_cancellably(wait, self, cancel) : park(wait, self);
}

void wait_wake_slow(struct wait *wait)
{
    if (wait->task) {
        struct task_list woken = {0};
        list_push(&woken, wait->task);
        sched_submit_woken(&woken);
    } else if (atomic_exchange(&wait->woken, THREAD_WOKEN) == THREAD_ASLEEP) {
        os_futex_wake(&wait->woken);
    }
}

void wake_batch_add(struct wake_batch *batch, struct wait *wait)
{
    if (wait->task) {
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
    struct runq *q = &task_p(self)->runq;
    if (list_count(&batch->tasks) == 1)
        runq_push_next(q, batch->tasks.head);
    else
        runq_fill(q, &q->ready, &batch->tasks, SIZE_MAX);
    sched_wake_helper();
}
