/* A signal that is sent at once can interrupt a sleep, so it may reach only a task that has asked for that. Such a task
 * opens its M's gate while it runs. Sysmon holds the gate while it sends; and the task, to close it, waits for that and
 * then takes the signal. */
#include "preempt/gate.h"

#include "core/sched/wait.h"
#include "preempt/interrupt.h"

unsigned gate_of(struct task *task)
{
    struct fiber *fiber = task->fiber;
    bool may_sleep = load_relaxed(task->blocking_depth) || fiber->interruptible_depth;
    return (task->traits.movable && !may_sleep ? GATE_MOVABLE : 0) |
           (fiber->cancel && fiber->interruptible_depth ? GATE_INTERRUPTIBLE : 0) |
           (fiber->cancel && fiber->stoppable ? GATE_STOPPABLE : 0);
}

void preempt_open_gate(struct task *task)
{
    unsigned bits = gate_of(task);
    store_release(task->m->gate, bits);
    if (bits <= GATE_MOVABLE) return;
    /* Either this sees the cancellation, or the canceller sees the mark and then has sysmon look at the gate. */
    struct cancellation *cancel = task->fiber->cancel;
    if (!load_relaxed(cancel->needs_signals)) store_relaxed(cancel->needs_signals, true);
    atomic_thread_fence(memory_order_seq_cst);
    if (load_racy(cancel->closed)) interrupt_soon();
}

void preempt_close_gate(struct m *m)
{
    unsigned bits, steps = 0;
    while ((bits = load_acquire(m->gate))) {
        if (bits & GATE_HELD)
            spin_step(&steps);
        else if (atomic_compare_exchange_weak(&m->gate, &bits, 0))
            break;
    }
    if (!load_relaxed(m->signal_sent)) return;
    os_signals_drain();
    store_relaxed(m->signal_sent, false);
}

void gate_update(struct task *self)
{
    preempt_close_gate(self->m);
    self->traits.has_gate = self->traits.movable || self->fiber->interruptible_depth || self->fiber->stoppable;
    if (self->traits.has_gate) preempt_open_gate(self);
}

unsigned gate_hold(struct m *m, unsigned bits)
{
    unsigned gate = load_relaxed(m->gate);
    return (gate & bits) && atomic_compare_exchange_strong(&m->gate, &gate, gate | GATE_HELD) ? gate : 0;
}

void gate_release(struct m *m, unsigned bits)
{
    store_release(m->gate, bits);
}

bool gate_send(struct m *m)
{
    store_relaxed(m->signal_sent, true);
    race_point();
    return os_sigurg_send(m->tid) == 0;
}
