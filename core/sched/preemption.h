/* All that the scheduler asks of preempt/. */
#pragma once

#include "core/sched/m.h"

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

/* A thread sleeps on this futex, unless it is 0: lets the queued threads that may hold it run first. */
void rescue_lock_holders(uintptr_t futex, int64_t now);

/* Has SIGURG raised once the thread has computed up to a kernel tick. The caller holds no lock. */
void request_signal_on_tick(struct m *m);

/* On the M's own thread. Only between the two is it sent signals. */
void request_thread_begins(struct m *m);
void request_thread_ends(struct m *m);

/* Sysmon may send a signal that can interrupt a sleep only while the gate is open: while a movable task runs. */
enum gate { GATE_CLOSED, GATE_OPEN, GATE_SENDING };

static inline void preempt_open_gate(struct m *m)
{
    store_relaxed(m->gate, GATE_OPEN);
}

/* Afterwards no such signal is on its way to this thread. */
void preempt_close_gate(struct m *m);
