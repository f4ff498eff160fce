/* The scheduler's events, for CEDE_TRACE. Each is called only while TRACING. */
#pragma once

#include "core/base/trace.h"
#include "core/sched/p.h"

static inline void trace_task_runs(struct p *p, struct task *task)
{
    trace_run_begins(p->trace, task->id, task->name, task->traits.group ? cpu_group_at(task->traits.group)->id : 0);
}

/* With a null P, under the scheduler's lock. */
static inline void trace_wake(struct p *p, struct task *task)
{
    trace_instant(p ? p->trace : trace_outside_ring, "wake", task->id, task->name);
}

static inline void trace_wakes(struct p *p, struct task_list *tasks)
{
    for (struct task *task = tasks->head; task; task = task->next) trace_wake(p, task);
}

/* Maps a ring for each of the first `count` Ps that has none. The caller holds no lock. */
static inline void trace_prepare(int count)
{
    for (struct p *p = procs; p < procs + count; p++) {
        struct trace_ring *none = NULL, *ring = load_racy(p->trace) ? NULL : os_map_sparse(sizeof *ring);
        if (ring && !__atomic_compare_exchange_n(&p->trace, &none, ring, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            os_unmap(ring, sizeof *ring);
    }
}
