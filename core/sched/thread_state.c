#include "core/sched/thread_state.h"

#include "core/sched/enter.h"
#include "core/sched/interpose.h"
#include "core/sched/observers.h"
#include "core/sched/switch.h"

void task_with_inheritance(void *inheritance)
{
    report_fatal("a task began without its inheritance at %p", inheritance);
}

/* ---- Masks ---- */

static void note_mask(struct task *self, signal_mask mask)
{
    struct fiber *fiber = self->fiber;
    self->m->mask = fiber->mask = mask;
    fiber->carries &= ~(CARRIES_MASK | CARRIES_UNREAD_MASK);
    if (mask != sched.task_mask) fiber->carries |= CARRIES_MASK;
}

void task_set_signal_mask(struct task *self, signal_mask mask)
{
    note_mask(self, mask);
    os_signals_set(mask);
}

void task_begin_with_mask(struct task *self, signal_mask mask)
{
    m_set_mask(self->m, mask);
    note_mask(self, mask);
}

/* Saves a plain thread a system call for each task that it starts. A handler may clear the flag. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    volatile bool is_known;
    signal_mask mask;
} plain;

signal_mask task_signal_mask(struct task *self)
{
    if (self) {
        if (self->fiber->carries & CARRIES_UNREAD_MASK) note_mask(self, os_signals_get());
        return self->m->mask;
    }
    if (!process_counts_locks) return sched.task_mask;
    if (!plain.is_known) plain.mask = os_signals_get();
    plain.is_known = true;
    return plain.mask;
}

void interpose_mask_may_change(void)
{
    struct task *self = task_current();
    if (self)
        self->fiber->carries |= CARRIES_UNREAD_MASK;
    else
        plain.is_known = false;
}

/* ---- Switching ---- */

/* For work that may block, between a switch and the end of the wait. The task keeps its thread meanwhile. */
static void call_outside_runtime(struct task *self, void (*fn)(struct task *, void *), void *arg)
{
    self->fiber->lock_depth++;
    runtime_leave(self);
    fn(self, arg);
    runtime_enter(false);
    self->fiber->lock_depth--;
}

/* The thread ends, so whichever runs the task next is another. */
static void change_threads(struct task *self)
{
    struct p *p = task_p(self);
    if (self->traits.has_gate) preempt_close_gate(self->m);
    if (TRACING) trace_task_suspends(p, self, NULL);
    self->m->must_end = true;
    task_set_state(self, TASK_RUNNABLE);
    runq_push(&p->runq, &p->runq.tasks, self);
    switch_through_scheduler(self->m, self->fiber, NULL);
}

static NOINLINE void switch_with_check(struct task *self, struct task *next)
{
    struct thread_writes writes;
    int thread = self->m->tid;
    observers.find_thread_writes(self, &writes);
    switch_through_scheduler(self->m, self->fiber, next);
    if (self->m->tid == thread) change_threads(self);
    call_outside_runtime(self, observers.watch_thread, &writes);
}

void thread_state_begin_check(struct task *self)
{
    observers.watch_thread(self, NULL);
    self->fiber->carries |= CARRIES_CHECK;
}

/* A thread's first use of a late module's thread-locals allocates them. */
static void find_late_exceptions(struct task *self, void *unused)
{
    (void)unused;
    self->m->exceptions_offset = cpu_tls_offset(self->fiber->late_exceptions());
}

void interpose_note_throw(void *(*get_globals)(void))
{
    struct task *self = task_current();
    if (m_has_exceptions(self->m)) return;
    self->fiber->late_exceptions = get_globals;
    self->fiber->carries |= CARRIES_EXCEPTIONS;
    find_late_exceptions(self, NULL);
}

/* Nothing may point at a late runtime longer than this, since it can be unloaded. */
void interpose_note_catch_ended(void)
{
    struct task *self = task_current();
    if (!self || !(self->fiber->carries & CARRIES_EXCEPTIONS) || m_has_exceptions(self->m)) return;
    self->m->exceptions_offset = 0;
    self->fiber->carries &= ~CARRIES_EXCEPTIONS;
}

struct exceptions {
    uint64_t caught;
    uint32_t uncaught;
};

static struct exceptions exchange_exceptions(struct m *m, struct exceptions given)
{
    ptrdiff_t caught = m->exceptions_offset + EXCEPTIONS_CAUGHT, uncaught = m->exceptions_offset + EXCEPTIONS_UNCAUGHT;
    if (!m->exceptions_offset) return given;
    struct exceptions taken = {cpu_tls_load64(caught), cpu_tls_load32(uncaught)};
    cpu_tls_store64(caught, given.caught);
    cpu_tls_store32(uncaught, given.uncaught);
    return taken;
}

NOINLINE void thread_state_switch(struct task *self, struct task *next)
{
    struct fiber *fiber = self->fiber;
    signal_mask mask = task_signal_mask(self);
    interpose_note_catch_ended();
    unsigned carries = fiber->carries;
    locale_t locale = carries & CARRIES_LOCALE ? NEXT(uselocale)(LC_GLOBAL_LOCALE) : NULL;
    struct exceptions exceptions = exchange_exceptions(self->m, (struct exceptions){0});
    if (carries & CARRIES_EXCEPTIONS) self->m->exceptions_offset = 0;

    if (carries & CARRIES_CHECK)
        switch_with_check(self, next);
    else
        switch_through_scheduler(self->m, self->fiber, next);

    m_set_mask(self->m, mask); /* a task with the default mask may have switched straight here */
    if (carries & CARRIES_EXCEPTIONS) call_outside_runtime(self, find_late_exceptions, NULL);
    exchange_exceptions(self->m, exceptions);
    if (locale) NEXT(uselocale)(locale);
}

void thread_state_end(struct m *m, struct fiber *fiber)
{
    if (fiber->carries & CARRIES_UNREAD_MASK) m->mask = os_signals_get();
    if (fiber->carries & CARRIES_LOCALE) NEXT(uselocale)(LC_GLOBAL_LOCALE);
    if (fiber->carries & CARRIES_EXCEPTIONS) m->exceptions_offset = 0;
    fiber->carries = 0;
}
