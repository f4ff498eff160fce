/* A blocked call ends when its thread takes a signal. The handler then finds the call either set up to restart or
 * failed with EINTR, and in both cases it has done nothing; the handler makes it fail with ECANCELED instead, which
 * libraries do not retry. A call that had done part of its work has returned that, and is left alone. The signal is
 * repeated, for the next call.
 *
 * This needs nothing from /proc, which a process that has changed its user cannot read. */
#include "preempt/interrupt.h"

#include "core/base/sanitizers.h"
#include "preempt/gate.h"
#include "preempt/handler.h"
#include "preempt/request.h"
#include "preempt/sysmon.h"

static atomic_bool must_look;

void interrupt_soon(void)
{
    if (!atomic_exchange(&must_look, true)) timerfd_bring_forward(&sysmon_timerfd, os_now());
}

/* The signal harms only calls that the program has asked to have interrupted, so asyncpreemptoff=1 does not stop it. */
static bool may_interrupt(void)
{
    return !sanitizers_forbid_signals() && preempt_handler_is_ready();
}

bool interrupt_canceled_tasks(void)
{
    static bool found;
    if (!found && !load_relaxed(must_look)) return false;
    atomic_store(&must_look, false);
    found = false;
    for (struct m *m = load_acquire(m_records); m; m = m->next_record) {
        unsigned gate = gate_hold(m, GATE_INTERRUPTIBLE | GATE_STOPPABLE);
        if (!gate) continue;
        if (task_is_canceled(load_relaxed(m->task))) {
            found = true;
            bool is_asleep_in_cede = load_racy(m->state) == M_QUEUED;
            if ((gate & GATE_INTERRUPTIBLE) && !is_asleep_in_cede && may_interrupt()) gate_send(m);
            if ((gate & GATE_STOPPABLE) && !is_asleep_in_cede) {
                explain_missing_signal();
                request_signal_on_tick(m);
            }
        }
        gate_release(m, gate);
    }
    return found;
}

void interrupt_on_signal(struct task *task, void *context)
{
    if (task->fiber->interruptible_depth && !load_relaxed(task->inside) && task_is_canceled(task))
        frame_cancel_system_call(context);
}

static NOINLINE unsigned *plain_depth(void)
{
    static _Thread_local unsigned depth;
    return &depth;
}

static unsigned *interruptible_depth(struct task *self)
{
    return self ? &self->fiber->interruptible_depth : plain_depth();
}

void cede_interruptible_begin(void)
{
    struct task *self = runtime_enter(false);
    ++*interruptible_depth(self);
    if (self) gate_update(self);
    runtime_leave(self);
}

void cede_interruptible_end(void)
{
    struct task *self = runtime_enter(false);
    unsigned *depth = interruptible_depth(self);
    if (!*depth) report_fatal("cede_interruptible_end: no cede_interruptible_begin matches it");
    --*depth;
    if (self) gate_update(self);
    runtime_leave(self);
}
