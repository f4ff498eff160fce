/* Sysmon's side of an M's gate. core/sched/preemption.h has the task's. */
#pragma once

#include "core/sched/m.h"

/* The bits of m->gate, which is 0 while it is closed. */
enum {
    GATE_MOVABLE = 1,       /* its task does not sleep, so it may be preempted at once */
    GATE_INTERRUPTIBLE = 2, /* its task's sleep may be interrupted, once the task is cancelled */
    GATE_STOPPABLE = 4,     /* its task may be abandoned, once it is cancelled */
    GATE_HELD = 8,          /* by sysmon; the task stays on the M, and in its sections */
};

/* Holds the gate if it has one of these bits, and returns all that it has; else 0. */
unsigned gate_hold(struct m *m, unsigned bits);
void gate_release(struct m *m, unsigned bits);

/* While it is held: sends SIGURG at once. Says whether it could. */
bool gate_send(struct m *m);

/* What the task's gate should be now. */
unsigned gate_of(struct task *task);

/* By the task, inside the runtime, after it has entered or left a section or a shield. */
void gate_update(struct task *self);
