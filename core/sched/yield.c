/* The calls by which a task gives way, or ties itself to its thread. */
#include "core/sched/enter.h"
#include "core/sched/switch.h"

static NOINLINE void yield_through_policy(struct task *self)
{
    if (task_is_pinned(self)) {
        if (load_relaxed(sched.waiting) || runq_length(&task_p(self)->runq)) preempt_yield_keeping_thread(self);
        return;
    }
    task_set_state(self, TASK_RUNNABLE);
    sched_lock();
    struct share *share = task_share(self);
    policy_add_last(&share->policy, self);
    share_update(&sched.shares, share, load_relaxed(coarse_now));
    sched_unlock();
    task_suspend(self);
}

void cede_yield(void)
{
    STOP_POINT();
    struct task *self = runtime_enter(false);
    if (UNLIKELY(!self)) {
        os_yield();
        return;
    }
    if (UNLIKELY(load_relaxed(task_p(self)->runq.share->has_tasks) || task_is_pinned(self)))
        yield_through_policy(self);
    else
        task_requeue(self);
    runtime_leave(self);
}

void(cede_checkpoint)(void)
{
    STOP_POINT();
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
