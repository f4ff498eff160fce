/* Telling a thread that is blocked in the kernel from one that runs. Sysmon only, with no lock. */
#pragma once

#include "core/sched/p.h"
#include "core/sched/preemption.h"

/* What sysmon saw of a P's thread at a tick. */
struct sample {
    struct m *m; /* null if the P had none */
    uint64_t schedtick;
    int64_t at, cpu_time;
    int64_t still_since; /* 0 if it was running */
    uint64_t blocking_calls;
    bool is_blocked;         /* and should lose its P */
    struct futex_wait futex; /* that it is blocked on, if a queued thread may hold that */
};

/* Replaces the last sample. `is_wanted` says whether tasks wait for the P. */
void sample_take(struct sample *sample, struct p *p, bool is_wanted, int64_t now);

/* Visits a few of the threads that have a task and no P. It charges them, and helps those that wait for a lock.
 * Says whether one of them computes. */
bool watch_threads_without_p(void);
