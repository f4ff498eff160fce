/* The groups that reports show: those that have a name, a weight, a limit or a budget. */
#pragma once

#include "core/diag/output.h"
#include "core/sched/cpu_group.h"

struct group_snapshot {
    uint64_t id, parent; /* the second is that of the nearest such group above it, or 0 */
    char name[NAME_KEPT + 1];
    uint32_t weight;
    int64_t limit, budget, cpu_time, throttled_time;
};

static inline int64_t group_limit_in_thousandths(const struct group_snapshot *group)
{
    return (group->limit * 1000 + LIMIT_OF_ONE_CPU / 2) / LIMIT_OF_ONE_CPU;
}

/* Takes no lock. */
void groups_visit(void (*visit)(const struct group_snapshot *group, void *arg), void *arg);

/* The id of the nearest such group that the task's time is charged to, or 0. */
uint64_t group_shown_for(uint32_t index);

/* Writes a line for each, after the indent. */
void groups_print(struct output *out, const char *indent);
