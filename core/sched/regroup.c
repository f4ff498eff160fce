#include "core/sched/regroup.h"

#include "core/base/blocks.h"
#include "core/sched/retake.h"

/* What a cancelled task may use to end, beside the two slices that its group gets. */
#define GRACE_PER_TASK (200 * CEDE_US)

static LIST_HEAD(, cpu_group) with_budget;

static bool is_stray(struct task *task, void *share)
{
    return task_share(task) != share;
}

void share_send_strays_home(struct share *share, int64_t now)
{
    struct task_list strays = {0};
    policy_extract(&share->policy, is_stray, share, SIZE_MAX, &strays);
    share_update(&sched.shares, share, now);
    for (struct task *task; (task = list_pop(&strays));) {
        struct share *home = task_share(task);
        task_count_thread_in(task, home);
        if (load_relaxed(task->state) == TASK_PREEMPTED)
            policy_add_last(&home->policy, task);
        else
            policy_add(&home->policy, task, now);
        share_update(&sched.shares, home, now);
    }
}

static void count_budget(struct cpu_group *group, bool has_budget)
{
    if (group->counted_in) atomic_fetch_sub(&group->counted_in->budgets, 1);
    group->counted_in = has_budget && !load_relaxed(group->share) ? cpu_group_share(group) : NULL;
    if (group->counted_in) atomic_fetch_add(&group->counted_in->budgets, 1);
}

/* Some of what competed in `before` now competes in another share. */
static void follow_change(struct share *before, int64_t now)
{
    for (struct share *share = before->children ? LIST_FIRST(&sched.shares.others) : NULL, *next; share; share = next) {
        next = LIST_NEXT(share, in_tree);
        struct share *parent = share->parent == before ? cpu_group_share(cpu_group_at(share->group)->parent) : NULL;
        if (parent && parent != before) share_place(&sched.shares, share, parent, share->weight, now);
    }
    for (struct cpu_group *group = LIST_FIRST(&with_budget); group; group = LIST_NEXT(group, link))
        if (group->counted_in == before || !group->counted_in) count_budget(group, true);
    share_send_strays_home(before, now);
    FOR_EACH_P (p) {
        if (p->runq.share != before) continue;
        store_relaxed(p->runq.has_strays, true);
        p_call_attention(p, ATTENTION_END_SLICE);
    }
}

/* Under the scheduler's lock. */
static void set_terms(struct cpu_group *group, uint32_t weight, int64_t limit)
{
    int64_t now = os_now();
    struct share *share = group->share_memory, *before = cpu_group_share(group);
    bool has_share = weight || limit;
    /* Nothing can have been started in a group that only its maker has a reference to. */
    bool is_in_use = load_relaxed(group->references) > 1 || group->budget_given;
    if (has_share && (!share->parent || weight != share->weight))
        share_place(&sched.shares, share, cpu_group_share(group->parent), weight, now);
    if (limit != share->limit) share_set_limit(&sched.shares, share, limit, now);
    store_release(group->share, has_share ? share : NULL);
    if (has_share != (before == share) && is_in_use) follow_change(before, now);
    if (!has_share && share->parent) share_place(&sched.shares, share, NULL, 0, now);
}

/* A negative term is left as it is. */
static bool change_terms(struct cpu_group *group, int64_t weight, int64_t limit)
{
    struct share *share = load_racy(group->share_memory), *spare = NULL;
    if (!share) {
        if (weight <= 0 && limit <= 0) return true;
        if (!(share = spare = block_alloc(sizeof *spare))) return false;
        UNSEEN_BY_TSAN(*spare = (struct share){.group = group->index});
    }
    sched_lock();
    if (group->share_memory) share = group->share_memory; /* another caller may have come first */
    group->share_memory = share;
    set_terms(group, weight < 0 ? share->weight : (uint32_t)weight, limit < 0 ? share->limit : limit);
    sched_unlock();
    if (spare && spare != share) block_free(spare, sizeof *spare);
    return true;
}

bool cpu_group_set_weight(struct cpu_group *group, uint32_t weight)
{
    return change_terms(group, weight, -1);
}

bool cpu_group_set_limit(struct cpu_group *group, int64_t limit)
{
    return change_terms(group, -1, limit);
}

void cpu_group_set_budget(struct cpu_group *group, int64_t budget, void (*on_spent)(struct cpu_group *))
{
    group->on_budget_spent = on_spent;
    group->budget_given = budget;
    store_release(group->budget, budget);
    sched_lock();
    LIST_INSERT_HEAD(&with_budget, group, link);
    count_budget(group, true);
    sched_unlock();
}

bool cpu_groups_have_budgets(void)
{
    return load_racy(with_budget.lh_first);
}

void cpu_group_forgive(struct cpu_group *group, int64_t tasks)
{
    if (!tasks || !load_relaxed(group->share)) return;
    sched_lock();
    int64_t grace = 2 * policy_shared_slice(&sched.shares.root.policy) + tasks * GRACE_PER_TASK;
    share_forgive(&sched.shares, group->share_memory, grace, os_now());
    sched_unlock();
}

void cpu_group_retire(struct cpu_group *group)
{
    group->id = 0;
    if (group->budget_given) {
        store_relaxed(group->budget, 0);
        sched_lock();
        LIST_REMOVE(group, link);
        count_budget(group, false);
        group->budget_given = 0;
        sched_unlock();
    }
    if (load_relaxed(group->share)) change_terms(group, 0, 0);
    cpu_group_release(group, 1);
}
