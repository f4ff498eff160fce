/* Taking a P, without a signal, from a task that is outside the runtime.
 *
 * Each call needs the scheduler's lock, and may drop it for a moment. Those that take a P do so only if its task is
 * still in the run that p->run describes. They dispatch the P, and say whether they took it. */
#pragma once

#include "core/sched/preemption.h"
#include "core/sched/sched.h"

/* From a thread that is blocked. `futex`, unless it is null, is what the thread waits on. */
bool retake_from_blocked(struct p *p, const struct futex_wait *futex);

/* From a task that is still in the marked call for which it set p->marked_call. */
bool retake_from_marked_call(struct p *p, int64_t now);

/* From a task that the signal has failed to stop. */
bool retake_as_backstop(struct p *p);

/* Wake-up preemption. A task that is inside the runtime is asked for the P instead. */
bool retake_for_wakeup(struct p *p);

/* When that is due; CEDE_FOREVER if the P's task may go on. */
int64_t retake_for_wakeup_at(struct p *p, int64_t now);

/* After tasks have been added to the policy: if they are urgent and no P is on its way, preempts a task that computes,
 * or else has the Ps come at their next switch. */
void retake_for_urgent(int64_t now);
