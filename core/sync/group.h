/* A group is a wait group, a channel that is closed to cancel it, a CPU group, and for a limit a channel of places. */
#pragma once

#include "core/sched/cpu_group.h"
#include "core/sync/cancel_hook.h"
#include "core/sync/chan.h"

struct cede_group {
    cede_wg tasks;
    cede_chan *cancel;
    cede_chan *places; /* holds an element for each task; null without a limit */
    struct cpu_group *cpu;
    atomic_int first_error;
    atomic_bool timed_out;
    struct call_timer deadline;
    bool has_deadline;
    struct cancel_hooks hooks;

    /* Under the lock of the tree of groups. */
    cede_group *parent;
    LIST_HEAD(, cede_group) children;
    LIST_ENTRY(cede_group) siblings;
};

static inline cede_group *group_of_wg(cede_wg *wg)
{
    return CONTAINER_OF(wg, cede_group, tasks);
}

/* Runs the function of a group's task, and gives the group its result. */
void group_run_task(struct task *task);

/* Inside the runtime, with no lock: cancels the group that the CPU group belongs to, unless it has been freed. */
void group_spend_budget(struct cpu_group *cpu);
