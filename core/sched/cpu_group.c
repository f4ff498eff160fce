#include "core/sched/cpu_group.h"

#include "core/base/blocks.h"
#include "core/sched/sched.h"

struct cpu_group *cpu_group_chunks[CPU_GROUPS_MAX / CPU_GROUPS_PER_CHUNK];
atomic_uint cpu_group_end = 1;

static struct {
    struct lock lock;
    LIST_HEAD(, cpu_group) free;
    uint64_t last_id;
} pool;

static struct cpu_group *take_record(void)
{
    struct cpu_group *group = LIST_FIRST(&pool.free);
    if (group) {
        LIST_REMOVE(group, link);
        return group;
    }
    uint32_t index = load_relaxed(cpu_group_end);
    if (index == CPU_GROUPS_MAX) return NULL;
    struct cpu_group **chunk = &cpu_group_chunks[index / CPU_GROUPS_PER_CHUNK];
    if (!*chunk && !(*chunk = os_map_sparse(CPU_GROUPS_PER_CHUNK * sizeof **chunk))) return NULL;
    group = cpu_group_at(index);
    group->index = index;
    store_release(cpu_group_end, index + 1);
    return group;
}

struct cpu_group *cpu_group_new(struct cpu_group *parent, const char *name)
{
    lock_acquire(&pool.lock, RANK_POOL);
    struct cpu_group *group = take_record();
    if (group) group->id = ++pool.last_id;
    lock_release(&pool.lock);
    if (!group) return NULL;
    cpu_group_hold(parent, 1);
    group->parent = parent;
    group->root = parent ? parent->root : group;
    group->budget_given = 0;
    store_relaxed(group->cpu_time, 0);
    UNSEEN_BY_TSAN(name_keep(group->name, name));
    store_release(group->references, 1);
    return group;
}

void cpu_group_hold(struct cpu_group *group, int64_t references)
{
    if (group) atomic_fetch_add_explicit(&group->references, references, memory_order_relaxed);
}

void cpu_group_release(struct cpu_group *group, int64_t references)
{
    for (; group && atomic_fetch_sub(&group->references, references) == references; references = 1) {
        struct cpu_group *parent = group->parent;
        if (group->share_memory) block_free(group->share_memory, sizeof *group->share_memory);
        group->share_memory = NULL;
        lock_acquire(&pool.lock, RANK_POOL);
        LIST_INSERT_HEAD(&pool.free, group, link);
        lock_release(&pool.lock);
        group = parent;
    }
}

void group_reserve_change(struct group_reserve *reserve, uint32_t index)
{
    enum { TAKEN_AT_ONCE = 1024 };
    struct group_reserve before = *reserve;
    *reserve = (struct group_reserve){index, index ? TAKEN_AT_ONCE : 0};
    cpu_group_hold(cpu_group_at(index), reserve->count);
    cpu_group_release(cpu_group_at(before.index), before.count);
}

struct share *cpu_group_share(struct cpu_group *group)
{
    for (struct share *share; group; group = group->parent)
        if ((share = load_acquire(group->share))) return share;
    return &sched.shares.root;
}

/* ---- CPU time ---- */

/* The M's own thread and those that watch it may all get here. Whoever moves the mark charges for the difference. */
void cpu_group_charge(struct cpu_group *group, struct m *m, int64_t from, int64_t to)
{
    int64_t mark = load_relaxed(m->charged_to_groups);
    do
        if (to <= max64(mark, from)) return;
    while (!atomic_compare_exchange_weak(&m->charged_to_groups, &mark, to));
    for (int64_t cpu_time = to - max64(mark, from); group; group = group->parent) {
        int64_t total = atomic_fetch_add(&group->cpu_time, cpu_time) + cpu_time, budget = load_acquire(group->budget);
        if (budget && total >= budget && atomic_exchange(&group->budget, 0)) group->on_budget_spent(group);
    }
}

static bool try_hold(struct cpu_group *group)
{
    int64_t references = load_relaxed(group->references);
    while (references && !atomic_compare_exchange_weak(&group->references, &references, references + 1)) {
    }
    return references;
}

static bool is_within(struct cpu_group *group, struct cpu_group *outer)
{
    while (group && group != outer) group = group->parent;
    return group;
}

void cpu_group_charge_running(struct m *m, int64_t cpu_time, struct cpu_group *only_within)
{
    uint64_t schedtick = load_acquire(m->schedtick);
    struct task *task = load_relaxed(m->task);
    struct cpu_group *group = task ? cpu_group_at(task->traits.group) : NULL;
    if (!group || !try_hold(group)) return;
    if (!only_within || is_within(group, only_within)) {
        if (!cpu_time) cpu_time = os_thread_cpu_time(m->tid);
        int64_t from = load_acquire(m->meter.cpu_time);
        /* Otherwise the task may have ended, and the record be another group's. */
        if (load_acquire(m->schedtick) == schedtick) cpu_group_charge(group, m, from, cpu_time);
    }
    cpu_group_release(group, 1);
}
