/* The thread state that is a task's own: its signal mask, its locale and its C++ exceptions.
 *
 * A task whose fiber `carries` nothing has the default mask and the global locale, and so has its thread; it switches
 * straight to the next. Any other leaves through the scheduler, which gives the thread the next task's mask. Between
 * tasks a thread keeps the last mask, since the default may have a signal open that no task has any more. */
#pragma once

#include <locale.h>

#include "core/sched/sched.h"

enum carried {
    CARRIES_MASK = 1,        /* fiber->mask is not the default */
    CARRIES_UNREAD_MASK = 2, /* it may have changed; reading it late sees through what a handler's return undoes */
    CARRIES_LOCALE = 4,
    CARRIES_EXCEPTIONS = 8, /* of a C++ runtime that was loaded after cede */
    CARRIES_CHECK = 16,     /* checkthreadstate */
};

/* Open in every task as it starts. */
#define SIGNALS_OF_THE_RUNTIME                                                                                         \
    (SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |         \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

/* Null in a program without C++. */
extern void *__cxa_get_globals(void) __attribute__((weak)); // NOLINT(bugprone-reserved-identifier)

/* The Itanium ABI's __cxa_eh_globals: the stack of caught exceptions, and the count of uncaught ones. */
enum { EXCEPTIONS_CAUGHT = 0, EXCEPTIONS_UNCAUGHT = sizeof(void *) };

ALWAYS_INLINE bool m_has_exceptions(struct m *m)
{
    ptrdiff_t record = m->exceptions_offset;
    return record && (cpu_tls_load64(record + EXCEPTIONS_CAUGHT) | cpu_tls_load32(record + EXCEPTIONS_UNCAUGHT));
}

/* On the M's own thread. */
static inline void m_set_mask(struct m *m, signal_mask mask)
{
    if (m->mask == mask) return;
    m->mask = mask;
    os_signals_set(mask);
}

/* What a new task has from its starter. Then its `fn` is task_with_inheritance, and its `arg` is this. */
struct inheritance {
    cede_fn *fn;
    void *arg;
    signal_mask mask;
    locale_t locale; /* a copy of the starter's, or null for the global one */
};

/* Only its address is used. */
HIDDEN void task_with_inheritance(void *inheritance);

/* The mask of a task that is not running. */
static inline signal_mask fiber_mask(struct fiber *fiber)
{
    if (UNLIKELY(fiber->fn == task_with_inheritance)) return ((struct inheritance *)fiber->arg)->mask;
    return UNLIKELY(fiber->carries & CARRIES_MASK) ? fiber->mask : sched.task_mask;
}

/* Gives the running task this mask, in place of whatever it has. The task is inside the runtime, or cannot move. */
void task_set_signal_mask(struct task *self, signal_mask mask);

/* The same for a new task. It makes no system call if the thread has that mask. */
void task_begin_with_mask(struct task *self, signal_mask mask);

/* The running task's mask; it is inside the runtime. On a plain thread, pass null. */
signal_mask task_signal_mask(struct task *self);

/* As switch_from, for a task that carries something or has an exception in flight. */
void thread_state_switch(struct task *self, struct task *next);

/* Takes off the thread what a task that has ended carried. The scheduler must choose the next. */
void thread_state_end(struct m *m, struct fiber *fiber);

/* Sets checkthreadstate on the running task, which is outside the runtime. */
void thread_state_begin_check(struct task *self);
