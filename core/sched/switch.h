/* Putting a task on a thread. A task that stops picks the next one itself and switches straight to it; only what is
 * rare goes through the scheduler's own stack.
 *
 * A task may be woken, and picked by another P, before it has left its stack. Its fiber's `sp` is null until then.
 * Only the scheduler waits for that, so two tasks never wait for each other. */
#pragma once

#include "core/sched/preemption.h"

/* Suspends the running task, which whoever wakes it will queue. */
void task_suspend(struct task *self);

/* Suspends it at the back of its P's queue. */
void task_requeue(struct task *self);

/* Suspends the running task, and leaves the choice of the next to the scheduler. The M need not have a P. */
void task_suspend_to_scheduler(struct task *self);

/* The P's next task, or null if it has none or the choice needs the scheduler. */
ALWAYS_INLINE struct task *pick_quickly(struct p *p, struct task *yielding)
{
    if (LIKELY(!(PEEK(p->look_around) | (PEEK(sched.waiting) & WAITING_WOKEN)))) return runq_pop(&p->runq, yielding);
    if (yielding) {
        lock_acquire(&p->runq.lock);
        runq_level(&p->runq); /* now, or the scheduler would do it and put them behind the task that yields */
        list_push(&p->runq.ready, yielding);
        lock_release(&p->runq.lock);
    }
    return NULL;
}

/* Takes the fiber's saved context, which marks it as running; null if a thread is still on it. See guard.c. */
ALWAYS_INLINE void *fiber_claim(struct fiber *fiber)
{
    void *sp = LOAD_ACQUIRE(fiber->sp);
    if (LIKELY(sp)) POKE(fiber->sp, NULL);
    fence_light();
    return sp;
}

ALWAYS_INLINE void task_bind(struct task *task, struct fiber *fiber, struct m *m)
{
    fiber->fn = task->fn;
    fiber->arg = task->arg;
    fiber->wg = task->wg;
    fiber->has_computed = false;
    task->fiber = fiber;
    task->standing = STANDING_NONE;
    task->m = m;
    __atomic_store_n(&task->started, true, __ATOMIC_RELEASE); /* for a dump */
}

/* Makes `task`, which may be null, the one that this thread runs. */
ALWAYS_INLINE void m_set_task(struct m *m, struct task *task)
{
    if (task) {
        task->m = m;
        if (UNLIKELY(task->movable)) preempt_open_gate(m);
        if (TRACING) trace_turn_begins(PEEK(m->p), task);
    }
    atomic_signal_fence(memory_order_seq_cst);
    cpu_set_self(task);
    POKE(m->task, task);
    STORE_RELEASE(m->turn, PEEK(m->turn) + 1);
}

ALWAYS_INLINE void switch_to_scheduler(struct m *m, struct fiber *from, bool task_has_ended)
{
    if (UNLIKELY(checkers))
        checkers_switch_to_scheduler(m, from, task_has_ended);
    else
        cpu_switch(&from->sp, PEEK(m->scheduler_sp));
}

/* Leaves `from` for `next`, or for the scheduler if `next` is null or needs more than a switch. */
ALWAYS_INLINE void switch_from(struct m *m, struct fiber *from, struct task *next)
{
    void *sp = NULL;
    if (LIKELY(next)) {
        struct fiber_cache *cache = &PEEK(m->p)->fibers;
        if (UNLIKELY(!next->started) && next->stack_class == stack_default_class && cache->free &&
            !PEEK(sched.admission_is_closed))
            task_bind(next, fiber_cache_pop(cache), m);
        if (LIKELY(next->started)) sp = fiber_claim(next->fiber);
        if (LIKELY(sp) && UNLIKELY(!PEEK(next->fiber->guarded) || PEEK(next->fiber->packed) || checkers)) {
            STORE_RELEASE(next->fiber->sp, sp);
            sp = NULL;
        }
    }
    if (UNLIKELY(!sp)) {
        m->chosen = next;
        m_set_task(m, NULL);
        switch_to_scheduler(m, from, false);
        return;
    }
    m_set_task(m, next);
    cpu_switch(&from->sp, sp);
}
