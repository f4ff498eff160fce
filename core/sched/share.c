#include "core/sched/share.h"

#define THREADS_REVIEW CEDE_MS

enum { OWN_WEIGHT = 100, TASKS_WEIGH_MAX = 1 << 20 };

/* What a share may save up, or run ahead by. */
static int64_t credit(struct share_tree *tree)
{
    return policy_shared_slice(&tree->root.policy);
}

static void init_claims(struct share_tree *tree, struct share *share)
{
    share->policy.settings = &tree->settings;
    share->own = (struct claim){.parent = &share->whole, .weight = OWN_WEIGHT};
    share->tasks = (struct claim){.parent = &share->own, .weight = 1};
}

void shares_init(struct share_tree *tree)
{
    init_claims(tree, &tree->root);
    tree->review_at = CEDE_FOREVER;
}

/* ---- Who may run ---- */

/* Half of the threads go to whoever comes first. The other half are set aside, in equal parts at each level. */
static bool is_past_thread_quota(struct share_tree *tree, struct share *share)
{
    int quota = tree->threads_max / 2;
    if (!shares_are_used(tree) || tree->threads_held < quota) return false;
    for (struct share *level = share; level; level = level->parent) quota /= level->children + 1;
    return share->threads_held >= max64(quota, 1);
}

static void update_claims_above(struct share_tree *tree, struct share *share)
{
    for (struct claim *claim = &share->own; claim->parent; claim = claim->parent) {
        bool is_whole = claim == &share->whole;
        bool is_queued = claim->first && !(is_whole && share->throttled_since);
        claim_set(claim, is_queued, is_queued && claim->first->is_urgent, credit(tree));
        if (is_whole) share = share->parent;
    }
}

void share_update(struct share_tree *tree, struct share *share, int64_t now)
{
    struct policy *policy = &share->policy;
    size_t count = policy_count(policy);
    tree->queued += count - share->counted_tasks;
    tree->queued_threads += policy->threads - share->counted_threads;
    share->counted_tasks = count;
    share->counted_threads = policy->threads;
    if ((count != 0) != load_relaxed(share->has_tasks)) store_relaxed(share->has_tasks, count != 0);

    share->lacks_threads = count && is_past_thread_quota(tree, share);
    if (share->lacks_threads) tree->review_at = min64(tree->review_at, now + THREADS_REVIEW);
    bool may_run = share->lacks_threads ? policy->threads != 0 : count != 0;
    bool is_urgent = may_run && shares_are_used(tree) && !share->lacks_threads &&
                     (share->has_woken || policy_has_urgent(policy, now));
    if (may_run == share->tasks.is_queued && is_urgent == share->tasks.is_urgent) return;
    claim_set(&share->tasks, may_run, is_urgent, credit(tree));
    update_claims_above(tree, share);
}

bool share_add(struct share_tree *tree, struct share *share, struct task *task, int64_t now)
{
    bool wakes_share = !share->counted_tasks && !share->slices && shares_are_used(tree);
    share->has_woken |= wakes_share;
    bool may_preempt = policy_add(&share->policy, task, now);
    share_update(tree, share, now);
    return may_preempt || wakes_share;
}

bool share_is_throttled(const struct share *share)
{
    while (share && !share->throttled_since) share = share->parent;
    return share;
}

struct share *shares_pick(struct share_tree *tree, bool threads_only)
{
    if (!shares_have_work(tree)) return NULL;
    struct share *first = CONTAINER_OF(claim_pick(&tree->root.whole), struct share, tasks);
    first->has_woken = false;
    if (!threads_only || first->policy.threads) return first;
    struct share *best = NULL;
    FOR_EACH_SHARE(share, tree)
    if (share->policy.threads && !share_is_throttled(share) &&
        (!best || claim_is_owed_more(&share->tasks, &best->tasks)))
        best = share;
    return best;
}

bool share_should_switch(struct share *share, const struct slice *slice, bool at_tick, int64_t now)
{
    return policy_should_switch(&share->policy, slice, at_tick, now) || claim_is_outranked(&share->tasks) ||
           share_is_throttled(share);
}

int64_t share_preempt_at(struct share *share, const struct slice *slice, const struct run *run, struct runq *q,
                         int64_t now)
{
    int64_t within_share = policy_preempt_at(&share->policy, slice, run, q, now);
    if (!claim_is_outranked(&share->tasks)) return within_share;
    return min64(within_share, run->began + (run->is_resumed ? 0 : LONG_RUN));
}

void share_hold_thread(struct share_tree *tree, struct share *share, int change, int64_t now)
{
    share->threads_held += change;
    tree->threads_held += change;
    share_update(tree, share, now);
}

/* ---- Limits ---- */

/* It waits a little longer than it must, so that it does not come back for a moment only. */
static int64_t throttled_until(struct share_tree *tree, struct share *share)
{
    return share->paid_until + credit(tree) / 2;
}

static void update_throttle(struct share_tree *tree, struct share *share, int64_t now)
{
    bool was_throttled = share->throttled_since;
    bool is_throttled = share->limit && now < (was_throttled ? throttled_until(tree, share) : share->paid_until);
    if (is_throttled) tree->review_at = min64(tree->review_at, throttled_until(tree, share));
    if (is_throttled == was_throttled) return;
    if (was_throttled) share->throttled_time += now - share->throttled_since;
    share->throttled_since = is_throttled ? now : 0;
    update_claims_above(tree, share);
}

static void charge_limit(struct share_tree *tree, struct share *share, int64_t cpu_time, int64_t now)
{
    int64_t forgiven = min64(cpu_time, share->grace);
    share->grace -= forgiven;
    /* The time was used before now, and what was left unused before that is lost, but for a slice or two. */
    int64_t since = max64(share->paid_until, now - cpu_time - 2 * credit(tree));
    share->paid_until = since + min64(cpu_time - forgiven, 3600 * CEDE_SEC) * LIMIT_OF_ONE_CPU / share->limit;
    update_throttle(tree, share, now);
}

void share_set_limit(struct share_tree *tree, struct share *share, int64_t limit, int64_t now)
{
    int64_t debt = max64(share->paid_until - now, 0) / LIMIT_OF_ONE_CPU * share->limit;
    share->limit = limit;
    share->paid_until = now - credit(tree) / 2;
    if (limit) charge_limit(tree, share, debt, now);
    update_throttle(tree, share, now);
}

void shares_review(struct share_tree *tree, int64_t now)
{
    if (now < tree->review_at) return;
    tree->review_at = CEDE_FOREVER;
    FOR_EACH_SHARE(share, tree)
    {
        if (share->throttled_since) update_throttle(tree, share, now);
        if (share->lacks_threads) share_update(tree, share, now);
    }
}

/* ---- Weights ---- */

static uint32_t weight_by_tasks(struct share *share)
{
    return (uint32_t)min64(max64((int64_t)share->counted_tasks + share->slices, 1), TASKS_WEIGH_MAX);
}

void share_charge(struct share_tree *tree, struct share *share, const struct share *except, int64_t cpu_time,
                  int64_t now)
{
    if (!shares_are_used(tree)) return;
    struct share *level = share;
    share->tasks.weight = weight_by_tasks(share);
    for (struct claim *claim = &share->tasks; claim->parent; claim = claim->parent) {
        if (except && claim_holds(claim, &except->tasks)) break;
        bool is_whole = claim == &level->whole;
        if (is_whole && !level->weight) claim->weight = weight_by_tasks(level);
        claim_charge(claim, cpu_time, credit(tree));
        if (is_whole && level->limit) charge_limit(tree, level, cpu_time, now);
        if (is_whole) level = level->parent;
    }
    update_claims_above(tree, share);
}

/* The claim starts level with the others: what it has had was measured against other siblings, or another weight. */
static void join_parent(struct share_tree *tree, struct share *share)
{
    share->whole.weight = share->weight ? share->weight : weight_by_tasks(share);
    claim_adopt(share->weight ? &share->parent->whole : &share->parent->own, &share->whole, credit(tree));
    update_claims_above(tree, share);
}

static void leave_parent(struct share_tree *tree, struct share *share)
{
    claim_set(&share->whole, false, false, credit(tree));
    share->whole.parent = NULL;
    update_claims_above(tree, share->parent);
}

void share_place(struct share_tree *tree, struct share *share, struct share *parent, uint32_t weight, int64_t now)
{
    if (!share->policy.settings) init_claims(tree, share);
    struct claim *whole = &share->whole;
    /* Or a program that sets weights often would have each group start afresh. */
    int64_t lead = share->parent == parent && share->weight && weight
                       ? max64((int64_t)(whole->vruntime - whole->parent->floor), 0) / weight * share->weight
                       : 0;
    if (share->parent) {
        leave_parent(tree, share);
        share->parent->children--;
        LIST_REMOVE(share, in_tree);
    }
    share->parent = parent;
    share->weight = weight;
    if (!parent) return;
    parent->children++;
    LIST_INSERT_HEAD(&tree->others, share, in_tree);
    join_parent(tree, share);
    if (lead) claim_set_lead(whole, (uint64_t)lead, credit(tree));
    share_update(tree, share, now);
    update_claims_above(tree, share);
}

void share_forgive(struct share_tree *tree, struct share *share, int64_t cpu_time, int64_t now)
{
    if (!share->parent) return;
    share->grace = cpu_time;
    share->paid_until = min64(share->paid_until, now - credit(tree));
    update_throttle(tree, share, now);
    claim_set_lead(&share->whole, 0, credit(tree));
    update_claims_above(tree, share);
}
