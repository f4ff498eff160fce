#include "core/wait.h"

/* The states of wait.woken. */
enum { THREAD_AWAKE, THREAD_ASLEEP, THREAD_WOKEN };

static int wait_as_thread(struct wait *wait, int64_t deadline)
{
    unsigned awake = THREAD_AWAKE;
    atomic_compare_exchange_strong(&wait->woken, &awake, THREAD_ASLEEP);
    while (LOAD_ACQUIRE(wait->woken) != THREAD_WOKEN) {
        if (os_futex_wait(&wait->woken, THREAD_ASLEEP, deadline)) continue;
        if (wait_claim(wait, -ETIMEDOUT)) break;
        deadline = CEDE_FOREVER; /* the event won, and its waker still uses the wait */
    }
    return PEEK(wait->result);
}

int wait_park_slow(struct wait *wait, struct task *self, int64_t deadline)
{
    if (!wait->task) {
        if (self) preempt_leave_p(self);
        int result = wait_as_thread(wait, deadline);
        if (self) preempt_regain_p(self);
        return result;
    }
    self->fiber->wait = wait;
    timer_add(task_p(self), &self->timer, deadline);
    task_suspend(self, false);
    if (PEEK(wait->result) != -ETIMEDOUT) timer_remove(&self->timer);
    return PEEK(wait->result);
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

void waiters_claim_all(struct waiter **queue, int result, struct wake_batch *batch)
{
    for (struct waiter *waiter; (waiter = waiters_claim_one(queue, result));) {
        if (waiter->wait->task) {
            list_push(&batch->tasks, waiter->wait->task);
        } else {
            waiter->previous = batch->threads;
            batch->threads = waiter;
        }
    }
}

void wait_wake_all(struct wake_batch *batch, struct task *self)
{
    for (struct waiter *waiter = batch->threads, *next; waiter; waiter = next) {
        next = waiter->previous;
        wait_wake_slow(waiter->wait);
    }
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
