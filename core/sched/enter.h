/* Entering and leaving the runtime. Inside, a task has a P that nobody can take, and the handler declines. */
#pragma once

#include "core/sched/preemption.h"

_Noreturn void runtime_refuse_after_fork(void);

/* Gives the running task, or null on a plain thread. At a yield point the task may change threads. */
ALWAYS_INLINE struct task *runtime_enter(bool is_yield_point)
{
    struct task *task = task_current();
    if (UNLIKELY(!task)) {
        if (sched.forked) runtime_refuse_after_fork();
        return NULL;
    }
    POKE(task->inside, true);
    fence_light(); /* pairs with take_p: it sees the task inside, or the task sees its notice */
    if (UNLIKELY(LOAD_ACQUIRE(task->m->notice))) preempt_heed(task, is_yield_point);
    return task;
}

/* For a call that takes a deadline. One that cannot wait keeps its thread. */
ALWAYS_INLINE struct task *runtime_enter_until(int64_t deadline)
{
    return runtime_enter(deadline > CEDE_NOWAIT);
}

ALWAYS_INLINE void runtime_leave(struct task *task)
{
    if (LIKELY(task)) STORE_RELEASE(task->inside, false);
    atomic_signal_fence(memory_order_seq_cst);
}

/* A yield point for a call whose fast path stays outside the runtime. A stale M here only costs a look. */
ALWAYS_INLINE void runtime_checkpoint(void)
{
    struct task *task = task_current();
    if (task && UNLIKELY(PEEK(task->m->notice))) runtime_leave(runtime_enter(true));
}

/* The P of a task that is inside the runtime. */
static inline struct p *task_p(struct task *task)
{
    ASSERT(PEEK(task->inside) && PEEK(task->m->p));
    return PEEK(task->m->p);
}
