/* Putting a task on a thread. A task that stops picks the next one itself and switches straight to it; only what is
 * rare goes through the scheduler's own stack.
 *
 * A task may be woken, and picked by another P, before it has left its stack. Its fiber's `sp` is null until then.
 * Only the scheduler waits for that, so two tasks never wait for each other. claim_stack.pml checks this. */
#pragma once

#include "core/sched/preemption.h"
#include "core/sched/sanitized_switch.h"
#include "core/sched/sched.h"
#include "core/sched/tracing.h"

/* Suspends the running task, which whoever wakes it will queue. */
void task_suspend(struct task *self);

/* Suspends it at the back of its P's queue. */
void task_requeue(struct task *self);

/* Suspends the running task, and leaves the choice of the next to the scheduler. The M need not have a P. */
void task_suspend_to_scheduler(struct task *self);

/* Ends a lap of the M's meter, on its own thread, and charges the CPU group with this index. Returns the CPU time. */
int64_t m_lap(struct m *m, uint32_t group);

/* Charges the running task, on its own thread, for the CPU time since the meter's last lap. */
void task_charge(struct task *self, enum measure measure);

/* `next` is the task that follows at once, or null. */
void trace_task_suspends(struct p *p, struct task *task, struct task *next);

bool run_end_slowly(struct p *p, struct task *self);

/* For a task that is about to stop, and is in no run queue yet. False if the scheduler must choose the next. */
ALWAYS_INLINE bool run_end(struct p *p, struct task *self)
{
    return LIKELY(!load_relaxed(p->attention)) || run_end_slowly(p, self);
}

/* Whether the task is new, and may start at once on a stack of this class. */
ALWAYS_INLINE bool task_can_start_on(struct task *task, uint8_t stack_class)
{
    return !task_has_started(task) && task->traits.stack_class == stack_class &&
           !load_relaxed(sched.threads_are_scarce);
}

/* Takes the fiber's saved context, which marks it as running; null if a thread is still on it. See guard.c. */
ALWAYS_INLINE void *fiber_claim(struct fiber *fiber)
{
    void *sp = load_acquire(fiber->sp);
    if (LIKELY(sp)) store_relaxed(fiber->sp, NULL);
    fence_light();
    return sp;
}

ALWAYS_INLINE void task_bind(struct task *task, struct fiber *fiber, struct m *m)
{
    fiber->fn = task->fn;
    fiber->arg = task->arg;
    fiber->wg = task->wg;
    task->fiber = fiber;
    task->m = m;
    task_set_state(task, TASK_RUNNABLE);
}

/* Makes `task`, which may be null, the one that this thread runs. */
ALWAYS_INLINE void m_set_task(struct m *m, struct task *task)
{
    if (task) {
        task->m = m;
        task_set_state(task, TASK_RUNNING);
        if (TRACING) trace_task_runs(load_relaxed(m->p), task);
    }
    atomic_signal_fence(memory_order_seq_cst);
    cpu_set_self(task);
    store_relaxed(m->task, task);
    store_release(m->schedtick, load_relaxed(m->schedtick) + 1);
    if (task && UNLIKELY(task->traits.has_gate)) preempt_open_gate(task);
}

ALWAYS_INLINE void switch_to_scheduler(struct m *m, struct fiber *from, bool task_has_ended)
{
    if (UNLIKELY(sanitizers))
        sanitizers_switch_to_scheduler(m, from, task_has_ended);
    else
        cpu_switch(&from->sp, load_relaxed(m->scheduler_sp));
}

/* Has the scheduler run `next`, or choose a task if that is null. */
ALWAYS_INLINE void switch_through_scheduler(struct m *m, struct fiber *from, struct task *next)
{
    m->chosen = next;
    m_set_task(m, NULL);
    switch_to_scheduler(m, from, false);
}

/* Leaves `from` for `next`, or for the scheduler if `next` is null or needs more than a switch. */
ALWAYS_INLINE void switch_from(struct m *m, struct fiber *from, struct task *next)
{
    void *sp = NULL;
    if (LIKELY(next)) {
        struct fiber_cache *cache = &load_relaxed(m->p)->fibers;
        if (UNLIKELY(task_can_start_on(next, stack_default_class)) && cache->free)
            task_bind(next, fiber_cache_pop(cache), m);
        if (LIKELY(task_has_started(next))) sp = fiber_claim(next->fiber);
        if (LIKELY(sp) &&
            UNLIKELY(!load_relaxed(next->fiber->guarded) || load_relaxed(next->fiber->packed) || sanitizers)) {
            store_release(next->fiber->sp, sp);
            sp = NULL;
        }
    }
    if (UNLIKELY(!sp)) {
        switch_through_scheduler(m, from, next);
        return;
    }
    m_set_task(m, next);
    cpu_switch(&from->sp, sp);
}
