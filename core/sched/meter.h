/* Measuring the CPU time of an M's thread from one switch to the next.
 *
 * The thread's own clock costs a system call. So a short lap is taken to be all CPU time, and that clock is read only
 * after a long one, in which the thread may have slept or waited for a core, and once a millisecond. */
#pragma once

#include "core/base/base.h"

struct meter {
    int64_t lap_began;
    int64_t read_at;          /* when the thread's clock was last read */
    _Atomic int64_t cpu_time; /* that clock at lap_began, as far as is known; others may read this */
};

/* Returns the CPU time of the lap that ends now. A task that is waiting to run is spared the routine reading. */
static inline int64_t meter_lap(struct meter *meter, int tid, bool task_is_waiting, int64_t now)
{
    enum { SHORT_LAP = 100 * CEDE_US, READ_EVERY = CEDE_MS };
    int64_t lap = now - meter->lap_began, before = load_relaxed(meter->cpu_time), after = before + lap;
    meter->lap_began = now;
    if (lap > SHORT_LAP || (!task_is_waiting && now - meter->read_at > READ_EVERY)) {
        meter->read_at = now;
        after = os_thread_cpu_time(tid);
        lap = min64(max64(after - before, 0), lap);
    }
    store_relaxed(meter->cpu_time, after);
    return lap;
}

/* For a thread that has slept since its last lap. */
static inline void meter_resume(struct meter *meter, int64_t now)
{
    meter->lap_began = now;
}
