#include "core/sched/wait.h"
#include "core/sched/observers.h"
#include "core/stack/pack.h"

const char *const wait_reason_names[WAIT_REASONS] = {
    [WAIT_MUTEX] = "mutex",    [WAIT_RWLOCK] = "rwlock",        [WAIT_GROUP] = "wait group", [WAIT_SLEEP] = "sleep",
    [WAIT_SEND] = "chan send", [WAIT_RECEIVE] = "chan receive", [WAIT_SELECT] = "select",    [WAIT_COND] = "cond",
    [WAIT_FD] = "fd",          [WAIT_SEMAPHORE] = "semaphore",
};

/* The states of wait.woken. */
enum { THREAD_AWAKE, THREAD_ASLEEP, THREAD_WOKEN };

static void wait_as_thread(struct wait *wait)
{
    unsigned awake = THREAD_AWAKE;
    atomic_compare_exchange_strong(&wait->woken, &awake, THREAD_ASLEEP);
    for (int64_t deadline = wait->deadline; load_acquire(wait->woken) != THREAD_WOKEN;) {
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
        observers.plain_thread_waits(wait, wait_as_thread);
        return load_relaxed(wait->result);
    }
    self->fiber->wait = wait;
    if (wait->task) {
        bool timed = wait->deadline != CEDE_FOREVER;
        if (timed) timer_add(task_p(self), &self->timer, wait->deadline);
        if (task_is_packable(self) && !is_on_stack(self, wait) && !is_on_stack(self, wait->object))
            pack_offer(self->fiber);
        task_suspend(self);
        if (task_is_packable(self)) store_relaxed(self->fiber->packable_since, 0);
        if (timed && load_relaxed(wait->result) != -ETIMEDOUT) timer_remove(&self->timer);
    } else {
        preempt_leave_p(self);
        signal_mask mask = os_signals_set(SIGNALS_ALL); /* no handler of the program's runs without a P */
        wait_as_thread(wait);
        preempt_regain_p(self);
        os_signals_set(mask);
    }
    return wait_end(wait, self);
}

static int park_cancellably(struct wait *wait, struct task *self, struct cancellation *cancel)
{
    struct waiter *waiter = &wait->for_cancellation;
    *waiter = (struct waiter){.wait = wait};
    lock_acquire(&cancel->lock, RANK_OBJECT);
    bool canceled = cancel->closed && wait_withdraw(wait, -ECANCELED);
    if (!canceled) waiters_push(&cancel->waiters, waiter);
    lock_release(&cancel->lock);
    if (canceled) return -ECANCELED;
    int result = park(wait, self);
    if (wait->winner == waiter) return -ECANCELED;
    waiters_leave(&cancel->waiters, waiter, &cancel->lock);
    return result;
}

int wait_park_slow(struct wait *wait, struct task *self)
{
    struct cancellation *cancel = self && wait->reason >= WAIT_SLEEP ? self->fiber->cancel : NULL;
    if (!cancel) return park(wait, self);
    int result = park_cancellably(wait, self, cancel);
    if (result == -ECANCELED) order_acquire(cancel);
    return result;
}

void wait_wake_slow(struct wait *wait)
{
    race_point();
    if (wait->task) {
        struct wake_batch batch = {0};
        wake_batch_add(&batch, wait);
        wait_wake_all(&batch, NULL);
    } else if (atomic_exchange(&wait->woken, THREAD_WOKEN) == THREAD_ASLEEP) {
        os_futex_wake(&wait->woken);
    }
}

void wake_batch_add(struct wake_batch *batch, struct wait *wait)
{
    if (wait->task) {
        if (!batch->began) batch->began = os_now();
        wait_sample(wait, 1, batch->began);
        task_set_state(wait->task, TASK_RUNNABLE);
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
        ready_submit_woken(&batch->tasks);
        return;
    }
    if (TRACING) trace_wakes(task_p(self), &batch->tasks);
    if (list_count(&batch->tasks) == 1)
        ready_next(task_p(self), self, batch->tasks.head);
    else
        ready_on_p(task_p(self), &batch->tasks, false);
}
