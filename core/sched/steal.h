/* Taking half of another P's run queue. */
#pragma once

#include "core/sched/m.h"

/* Spins for a moment, and says whether the P may have work now. If not, m->nap says whether to come back. */
bool steal_work(struct m *m);

/* Whether any P has a task queued. This is what stops a wake-up from being lost: it takes each queue's lock, so a push
 * either is seen here, or sees what the caller did to sched.searching and the count of idle Ps. */
bool steal_any_queued(void);
