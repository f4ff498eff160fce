#include "core/sync/group_cpu.h"

#include <string.h>

#include "core/sched/regroup.h"

/* By the bits, since comparing a NaN would raise an exception in a task that has them unmasked. */
static uint64_t bits_of(double cpus)
{
    uint64_t bits;
    memcpy(&bits, &cpus, sizeof bits);
    return bits << 1 ? bits : 0;
}

static bool is_valid_limit(double cpus)
{
    return bits_of(cpus) <= bits_of(__builtin_inf());
}

/* A limit that no machine can reach is none. */
static int64_t to_limit(double cpus)
{
    if (!bits_of(cpus) || bits_of(cpus) > bits_of(CEDE_MAX_PROCS)) return 0;
    return max64((int64_t)(cpus * (double)LIMIT_OF_ONE_CPU), 1);
}

bool group_cpu_options_are_valid(const cede_group_opts *opts)
{
    const char *fault = opts->weight > CEDE_WEIGHT_MAX     ? "weight is past 10000"
                        : !is_valid_limit(opts->cpu_limit) ? "cpu_limit is negative, or not a number"
                        : opts->cpu_budget < 0             ? "cpu_budget is negative"
                                                           : NULL;
    if (fault) report("cede_group_new: %s", fault);
    return !fault;
}

bool group_cpu_set_up(cede_group *group, const cede_group_opts *opts, struct task *self)
{
    struct cpu_group *parent = opts->parent ? opts->parent->cpu : self ? cpu_group_at(self->traits.group) : NULL;
    struct cpu_group *cpu = group->cpu = cpu_group_new(parent, opts->name);
    if (!cpu) return false;
    cpu->owner = group;
    if (opts->weight && !cpu_group_set_weight(cpu, opts->weight)) return false;
    if (bits_of(opts->cpu_limit) && !cpu_group_set_limit(cpu, to_limit(opts->cpu_limit))) return false;
    if (opts->cpu_budget) cpu_group_set_budget(cpu, opts->cpu_budget, group_spend_budget);
    return true;
}

int cede_group_set_weight(cede_group *group, uint32_t weight)
{
    if (!group || weight > CEDE_WEIGHT_MAX) return -EINVAL;
    struct task *self = runtime_enter(false);
    bool is_set = cpu_group_set_weight(group->cpu, weight);
    runtime_leave(self);
    return is_set ? 0 : -ENOMEM;
}

int cede_group_set_cpu_limit(cede_group *group, double cpus)
{
    if (!group || !is_valid_limit(cpus)) return -EINVAL;
    int64_t limit = to_limit(cpus);
    struct task *self = runtime_enter(false);
    bool is_set = cpu_group_set_limit(group->cpu, limit);
    runtime_leave(self);
    return is_set ? 0 : -ENOMEM;
}

int64_t cede_group_cpu_time(cede_group *group)
{
    if (!group) return -EINVAL;
    struct task *self = runtime_enter(false);
    for (struct m *m = load_acquire(m_records); m; m = m->next_record)
        if (load_racy(m->state) == M_RUNNING || load_racy(m->state) == M_WITHOUT_P)
            cpu_group_charge_running(m, 0, group->cpu);
    runtime_leave(self);
    return load_relaxed(group->cpu->cpu_time);
}
