/* Entering and leaving the runtime. Inside, a task has a P that nobody can take, and the handler declines. */
#pragma once

#include "core/base/process.h"
#include "core/sched/preemption.h"
#include "core/sched/sched.h"
#include "core/sched/start.h"

/* Gives the running task, or null on a plain thread. At a yield point the task may change threads. */
ALWAYS_INLINE struct task *runtime_enter(bool is_yield_point)
{
    struct task *task = task_current();
    if (UNLIKELY(!task)) {
        if (process_is_forked) runtime_refuse_after_fork();
        return NULL;
    }
    store_relaxed(task->inside, true);
    fence_light(); /* see retake.c: the taker sees the task inside, or the task sees its flag */
    if (UNLIKELY(load_acquire(task->m->preempt_flags))) preempt_heed(task, is_yield_point);
    return task;
}

/* For a call that takes a deadline. One that cannot wait keeps its thread. */
ALWAYS_INLINE struct task *runtime_enter_until(int64_t deadline)
{
    return runtime_enter(deadline > CEDE_NOWAIT);
}

ALWAYS_INLINE void runtime_leave(struct task *task)
{
    if (LIKELY(task)) store_release(task->inside, false);
    atomic_signal_fence(memory_order_seq_cst);
}

/* A yield point for a call whose fast path stays outside the runtime. A stale M here only costs the slow path. */
ALWAYS_INLINE void runtime_checkpoint(void)
{
    struct task *task = task_current();
    if (task && UNLIKELY(load_relaxed(task->m->preempt_flags))) runtime_leave(runtime_enter(true));
}

/* The P of a task that is inside the runtime. */
static inline struct p *task_p(struct task *task)
{
    ASSERT(load_relaxed(task->inside) && load_relaxed(task->m->p));
    return load_relaxed(task->m->p);
}
