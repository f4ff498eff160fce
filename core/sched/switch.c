/* Suspending a task, with the thread state that travels with it. */
#include "core/sched/switch.h"

#include "core/sched/enter.h"

/* The Itanium ABI's __cxa_eh_globals: the stack of caught exceptions, and the count of uncaught ones. */
enum { CAUGHT = 0, UNCAUGHT = sizeof(void *) };

static NOINLINE void switch_with_exceptions(struct task *self, struct task *next)
{
    ptrdiff_t record = self->m->exceptions_offset;
    uint64_t caught = cpu_tls_load64(record + CAUGHT);
    uint32_t uncaught = cpu_tls_load32(record + UNCAUGHT);
    cpu_tls_store64(record + CAUGHT, 0);
    cpu_tls_store32(record + UNCAUGHT, 0);
    switch_from(self->m, self->fiber, next);
    record = self->m->exceptions_offset;
    cpu_tls_store64(record + CAUGHT, caught);
    cpu_tls_store32(record + UNCAUGHT, uncaught);
}

ALWAYS_INLINE void suspend_for(struct task *self, struct task *next)
{
    struct m *m = self->m;
    if (UNLIKELY(self->movable)) preempt_close_gate(m);
    if (TRACING && PEEK(m->p)) trace_task_suspends(PEEK(m->p), self, next);
    uint32_t saved_errno = cpu_tls_load32(sched.errno_offset);
    ptrdiff_t record = m->exceptions_offset;
    if (record && UNLIKELY(cpu_tls_load64(record + CAUGHT) | cpu_tls_load32(record + UNCAUGHT)))
        switch_with_exceptions(self, next);
    else
        switch_from(m, self->fiber, next);
    cpu_tls_store32(sched.errno_offset, saved_errno);
}

ALWAYS_INLINE void suspend_for_next(struct task *self, bool yielding)
{
    race_point();
    struct task *next = pick_quickly(task_p(self), yielding ? self : NULL);
    if (UNLIKELY(next == self))
        STORE_RELEASE(self->m->turn, PEEK(self->m->turn) + 1);
    else
        suspend_for(self, next);
}

void task_suspend(struct task *self)
{
    suspend_for_next(self, false);
}

void task_requeue(struct task *self)
{
    suspend_for_next(self, true);
}

void task_suspend_to_scheduler(struct task *self)
{
    suspend_for(self, NULL);
}

int *cede_errno_location(void)
{
    /* Keeps link-time optimisation from finding that the result is the same each time. */
    int *(*volatile locate)(void) = __errno_location;
    return locate();
}
