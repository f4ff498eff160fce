/* The calls by which a task gives way, or ties itself to its thread. */
#include "core/sched/enter.h"
#include "core/sched/switch.h"
#include "core/sched/turns.h"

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

static NOINLINE unsigned *plain_lock_depth(void)
{
    static _Thread_local unsigned depth;
    return &depth;
}

ALWAYS_INLINE unsigned *lock_depth(void)
{
    struct task *self = task_current();
    return LIKELY(self) ? &self->fiber->lock_depth : plain_lock_depth();
}

int cede_lock_thread(void)
{
    ++*lock_depth();
    return 0;
}

int cede_unlock_thread(void)
{
    unsigned *depth = lock_depth();
    if (!*depth) return -EPERM;
    --*depth;
    return 0;
}
