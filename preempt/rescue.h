/* Priority inheritance. core/sched/preemption.h has the call for one futex. */
#pragma once

#include "core/sched/preemption.h"

/* With no lock: what the thread sleeps on. `last_lock` is its M's, or null. */
struct futex_wait futex_wait_of(int tid, const void *last_lock);

/* Under the scheduler's lock: lets the holders of cede_mutexes run for the tasks that wait for them. Returns when to
 * call again. */
int64_t rescue_mutex_holders(int64_t now);
