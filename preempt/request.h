/* Asking a task to give way. core/sched/preemption.h has the rest of these calls. */
#pragma once

#include "core/sched/preemption.h"

/* Whether the run that is going on on the M has been asked to end. */
static inline bool is_asked(struct m *m)
{
    return load_relaxed(m->asked_schedtick) == load_relaxed(m->schedtick);
}

/* Whether SIGURG is in use, and reaches the handler. */
bool may_signal(void);

/* Likewise for a signal from a CPU timer, which an old kernel may raise within a system call. */
bool may_signal_on_tick(void);

/* Prints one line, once, if the kernel has no harmless signal. */
void explain_missing_signal(void);

enum signal_step { SIGNAL_SEND, SIGNAL_WAIT, SIGNAL_HAS_FAILED };

/* Under the scheduler's lock: what to do next about a run that has been asked to end. It goes by the thread's own
 * clock, so that a thread which the kernel is not running is not blamed. */
enum signal_step request_signal_step(struct m *m, uint64_t schedtick, int64_t cpu_time, int64_t now);

/* Sends SIGURG in the quickest way that is safe. The caller holds no lock. */
void request_signal(struct m *m);
