/* All that the scheduler asks of preempt/. */
#pragma once

#include "core/sched/m.h"

struct share;

/* Looks up what the handler needs to know. Takes the loader's lock, so the caller holds none. */
void preempt_prepare(void);

/* Installs the handler and starts sysmon. After an error it may be called again. */
int preempt_start(size_t tls_size);

/* Has sysmon tick soon, if it is asleep for good. */
void sysmon_wake(void);

/* ---- For the running task ---- */

/* Acts on the M's preempt flags, as the task enters the runtime. Afterwards the task has a P. */
void preempt_heed(struct task *task, bool is_yield_point);

/* Queues the task with its thread behind all others, and waits until it runs again. */
void preempt_yield_keeping_thread(struct task *task);

/* Before and after a task with a P sleeps on its own thread, inside the runtime. */
void preempt_leave_p(struct task *task);
void preempt_regain_p(struct task *task);

/* ---- Requests and signals ---- */

/* The global preempt hint: whether the header's inline yield points must call into the library. Only sysmon says no.
 * This and the next three need the scheduler's lock. */
void request_hint(bool wanted);

/* Asks the run with this schedtick to give way, and takes that back. */
void request_give_way(struct m *m, uint64_t schedtick, bool at_any_call);
void request_withdraw(struct m *m);

/* What is known of a futex that a thread sleeps on. */
struct futex_wait {
    uintptr_t address; /* 0 if the thread sleeps on none */
    uint64_t owner;    /* the word where a pthread mutex has its owner's thread id, and a stream's lock its pthread_t */
    bool is_hidden;    /* there is no address, but only because the kernel withholds it */
};

/* Lets the queued threads that may hold it run first, in the waiter's share. */
void rescue_futex_holder(const struct futex_wait *futex, struct share *waiters_share, int64_t now);

/* Has SIGURG raised once the thread has computed up to a kernel tick. The caller holds no lock. */
void request_signal_on_tick(struct m *m);

/* On the M's own thread. Only between the two is it sent signals. */
void request_thread_begins(struct m *m);
void request_thread_ends(struct m *m);

/* ---- The gate: which signals sysmon may send to a thread. See preempt/gate.c. ---- */

/* By the task, whenever it begins to run and has_gate is set. */
void preempt_open_gate(struct task *task);

/* Afterwards no signal that can interrupt a sleep is on its way to this thread. */
void preempt_close_gate(struct m *m);

/* ---- Stopping ---- */

/* Outside the runtime: abandons the task's stoppable call, if that is due and safe. `caller` called into cede. */
void stop_if_canceled(void *caller);

/* The first statement of a public call that has taken nothing yet. */
#define STOP_POINT()                                                                                                   \
    do {                                                                                                               \
        if (UNLIKELY(load_racy(cede_internal_attention))) stop_if_canceled(__builtin_return_address(0));               \
    } while (0)
