/* The CPU side of a group: what its tasks have used, its budget, and its share if it has a weight or a limit.
 *
 * A task names its CPU group by an index, which is 0 for none. The record outlives the group while tasks that were
 * started from it, or groups nested in it, live on. Records are never unmapped, so a report may read a stale one. */
#pragma once

#include "core/base/name.h"
#include "core/sched/m.h"
#include "core/sched/share.h"

struct cpu_group {
    _Atomic int64_t cpu_time; /* that of nested groups included */
    _Atomic int64_t budget;   /* 0 for none, or once it is spent */
    _Atomic int64_t references;
    struct cpu_group *parent;    /* on which it holds a reference; null at the top */
    struct share *_Atomic share; /* null while its tasks compete as its parent's */
    struct share *share_memory;  /* kept from its first use until the record is freed */
    void (*on_budget_spent)(struct cpu_group *group);
    void *owner;            /* for that function */
    struct cpu_group *root; /* the outermost group that it is in, or itself */
    struct lock tree_lock;  /* a root's; see core/sync/group.c */

    uint32_t index;
    uint64_t id; /* which no other has had; 0 once the group has been freed */
    int64_t budget_given;
    struct share *counted_in;   /* the share in whose `budgets` it counts */
    LIST_ENTRY(cpu_group) link; /* among the free records, or those that have a budget */
    char name[NAME_KEPT + 1];
} OWN_CACHE_LINE;

enum { CPU_GROUPS_PER_CHUNK = 256, CPU_GROUPS_MAX = 1 << TASK_GROUP_BITS };

/* The gdb helper reads these too. */
extern HIDDEN struct cpu_group *cpu_group_chunks[CPU_GROUPS_MAX / CPU_GROUPS_PER_CHUNK];
extern atomic_uint cpu_group_end; /* no index from this one on has been used */

static inline struct cpu_group *cpu_group_at(uint32_t index)
{
    return index ? &cpu_group_chunks[index / CPU_GROUPS_PER_CHUNK][index % CPU_GROUPS_PER_CHUNK] : NULL;
}

/* With one reference. Null when out of memory or indices. */
struct cpu_group *cpu_group_new(struct cpu_group *parent, const char *name);

/* Both may be given null. */
void cpu_group_hold(struct cpu_group *group, int64_t references);
void cpu_group_release(struct cpu_group *group, int64_t references);

/* The share in which the tasks of the group, which may be null, compete. */
struct share *cpu_group_share(struct cpu_group *group);

static inline struct share *task_share(struct task *task)
{
    return cpu_group_share(cpu_group_at(task->traits.group));
}

/* The rest are called with no lock. */

/* Charges the group for what the M's thread has used between two readings of its clock, unless that has been done. */
void cpu_group_charge(struct cpu_group *group, struct m *m, int64_t from, int64_t to);

/* Does that for the task that the M is running, on any thread. `cpu_time` is the thread's clock, or 0 to have it read.
 * With `only_within`, it passes over a task that is not in that group or one nested in it. */
void cpu_group_charge_running(struct m *m, int64_t cpu_time, struct cpu_group *only_within);

/* ---- A P's reserve of references, so that starting and ending tasks of one group writes no shared word ---- */

struct group_reserve {
    uint32_t index;
    int64_t count; /* above 0 unless the index is 0 */
};

void group_reserve_change(struct group_reserve *reserve, uint32_t index);

/* For a task that starts or ends. The index is not 0. */
static inline void group_reserve_take(struct group_reserve *reserve, uint32_t index)
{
    if (UNLIKELY(reserve->index != index || reserve->count == 1)) group_reserve_change(reserve, index);
    reserve->count--;
}

static inline void group_reserve_put(struct group_reserve *reserve, uint32_t index)
{
    if (UNLIKELY(reserve->index != index)) group_reserve_change(reserve, index);
    reserve->count++;
}
