#include "core/diag/groups.h"

static bool is_shown(struct cpu_group *group)
{
    return load_racy(group->id) && (group->name[0] || load_relaxed(group->share) || group->budget_given);
}

uint64_t group_shown_for(uint32_t index)
{
    struct cpu_group *group = cpu_group_at(index);
    /* Records may be reused meanwhile, and could then seem to form a ring. */
    for (unsigned steps = load_relaxed(cpu_group_end); group && steps; steps--, group = load_racy(group->parent))
        if (is_shown(group)) return group->id;
    return 0;
}

void groups_visit(void (*visit)(const struct group_snapshot *group, void *arg), void *arg)
{
    for (uint32_t index = 1, end = load_acquire(cpu_group_end); index < end; index++) {
        struct cpu_group *group = cpu_group_at(index), *parent = load_racy(group->parent);
        struct group_snapshot snapshot = {.id = load_racy(group->id)};
        if (!is_shown(group)) continue;
        snapshot.parent = parent ? group_shown_for(parent->index) : 0;
        name_keep(snapshot.name, group->name);
        snapshot.budget = group->budget_given;
        snapshot.cpu_time = load_relaxed(group->cpu_time);
        struct share *share = load_racy(group->share_memory); /* blocks are never unmapped either */
        if (share) {
            int64_t since = load_racy(share->throttled_since);
            snapshot.weight = share->weight;
            snapshot.limit = share->limit;
            snapshot.throttled_time = share->throttled_time + (since ? os_now() - since : 0);
        }
        atomic_thread_fence(memory_order_acquire);
        if (load_racy(group->id) == snapshot.id) visit(&snapshot, arg);
    }
}

struct listing {
    struct output *out;
    const char *indent;
};

static void print_group(const struct group_snapshot *group, void *arg)
{
    struct listing *listing = arg;
    struct output *out = listing->out;
    char name[NAME_SHOWN];
    name_show(name, group->name);
    output_print(out, *name ? "%sgroup %lu \"%s\"" : "%sgroup %lu", listing->indent, group->id, name);
    if (group->parent) output_print(out, " in group %lu", group->parent);
    output_print(out, ": weight %u", group->weight);
    int64_t thousandths = group_limit_in_thousandths(group);
    if (group->limit) output_print(out, ", limit %ld.%03ld CPUs", thousandths / 1000, thousandths % 1000);
    output_print(out, ", CPU time ");
    output_duration(out, group->cpu_time);
    if (group->budget) {
        output_print(out, " of ");
        output_duration(out, group->budget);
    }
    output_print(out, ", throttled for ");
    output_duration(out, group->throttled_time);
    output_print(out, "\n");
}

void groups_print(struct output *out, const char *indent)
{
    groups_visit(print_group, &(struct listing){out, indent});
}
