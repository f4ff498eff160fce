/* All that core/ asks of preempt/. */
#pragma once

#include "core/base/trace.h"

/* Looks up what the handler needs to know. Takes the loader's lock, so the caller holds none. */
void preempt_prepare(void);

/* Installs the handler and starts sysmon. After an error it may be called again. */
int preempt_start(size_t tls_size);

/* Acts on the M's notice, as the task enters the runtime. Afterwards the task has a P. */
void preempt_heed(struct task *task, bool is_yield_point);

/* Queues the task behind those that compute, and waits for its turn. */
void preempt_yield(struct task *task);

/* Before and after a task with a P sleeps on its own thread, inside the runtime. */
void preempt_leave_p(struct task *task);
void preempt_regain_p(struct task *task);

/* Under the scheduler's lock: takes the P of a task that is computing, or failing that asks one to lend it. */
struct p *preempt_borrow(int64_t now);

/* Under the scheduler's lock: takes the P of a task that is still in a marked call for which it hurried a look. */
struct p *preempt_take_marked(int64_t now);

/* Sysmon may send a signal that can interrupt a sleep only while the gate is open: while a movable task runs. */
enum gate { GATE_CLOSED, GATE_OPEN, GATE_SENDING };

static inline void preempt_open_gate(struct m *m)
{
    POKE(m->gate, GATE_OPEN);
}

/* Afterwards no such signal is on its way to this thread. */
void preempt_close_gate(struct m *m);

/* Makes sure that SIGURG reaches cede's handler, for a report. False if the program has replaced it. */
bool preempt_handler_is_ready(void);

/* Has sysmon look at the Ps soon, if it is asleep for good. */
void sysmon_wake(void);
