/* The calls by which a task gives way, or ties itself to its thread. */
#include "core/enter.h"
#include "core/switch.h"
#include "core/turns.h"

static NOINLINE void yield_to_shared_queues(struct task *self)
{
    struct p *p = task_p(self);
    if (task_is_pinned(self)) {
        if (PEEK(sched.waiting) || runq_length(&p->runq)) preempt_yield(self);
    } else if (PEEK(sched.waiting) & WAITING_COMPUTING) {
        preempt_yield(self);
    } else {
        sched_lock();
        turns_take(p, SOURCE_READY, os_now());
        sched_unlock();
        task_requeue(self);
    }
}

void cede_yield(void)
{
    struct task *self = runtime_enter(false);
    if (UNLIKELY(!self)) {
        os_yield();
        return;
    }
    if (UNLIKELY((PEEK(sched.waiting) & (WAITING_READY | WAITING_COMPUTING)) || task_is_pinned(self)))
        yield_to_shared_queues(self);
    else
        task_requeue(self);
    runtime_leave(self);
}

void(cede_checkpoint)(void)
{
    runtime_checkpoint();
}

static unsigned *lock_depth(void)
{
    static _Thread_local unsigned on_plain_thread;
    struct task *self = task_current();
    return self ? &self->fiber->lock_depth : &on_plain_thread;
}

int cede_lock_thread(void)
{
    ++*lock_depth();
    return 0;
}

int cede_unlock_thread(void)
{
    if (!*lock_depth()) return -EPERM;
    --*lock_depth();
    return 0;
}
