/* Shares of the CPU. The root is one, and so is each group with a weight or a limit. Each has a policy of its own for
 * its tasks, and the tree of claims says whose policy gives the next slice. This is part of the policy, and as pure:
 * see policy.h.
 *
 * A share makes three claims. `whole` competes with its siblings. Below it, `own` weighs 100 against the weighted
 * groups nested in it. Below that, `tasks` and the nested groups that have a limit but no weight each weigh as much as
 * they have tasks, which is how tasks of one policy would share. */
#pragma once

#include "core/sched/claim.h"
#include "core/sched/policy.h"

#define LIMIT_OF_ONE_CPU (INT64_C(1) << 20)

struct share {
    struct policy policy;
    atomic_bool has_tasks; /* in its policy; read without the lock */
    atomic_int budgets;    /* of groups that have no share of their own; while there is one, every switch is timed */
    uint32_t group;        /* the index of the CPU group that it belongs to */

    struct claim whole, own, tasks;
    struct share *parent; /* null for the root, and for one that has left the tree */
    int children;
    uint32_t weight;
    LIST_ENTRY(share) in_tree;

    int slices;       /* going on now */
    bool has_woken;   /* it was idle, has a task now, and has not been picked since */
    int threads_held; /* by its tasks that have no P */
    bool lacks_threads;
    size_t counted_tasks;
    int counted_threads;

    int64_t limit;                           /* 0 for none */
    int64_t paid_until;                      /* when the limit will have allowed all that it has used */
    int64_t grace;                           /* CPU time that the limit does not count */
    int64_t throttled_since, throttled_time; /* the first is 0 unless it is throttled now */
};

struct share_tree {
    struct policy_settings settings;
    int threads_max;
    struct share root;
    LIST_HEAD(, share) others;
    size_t queued; /* tasks, in all the policies */
    int queued_threads, threads_held;
    int64_t review_at; /* when shares_review is next due */
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared
#define FOR_EACH_SHARE(each, tree)                                                                                     \
    for (struct share *each = &(tree)->root; each;                                                                     \
         each = each == &(tree)->root ? LIST_FIRST(&(tree)->others) : LIST_NEXT(each, in_tree))
// NOLINTEND(bugprone-macro-parentheses)

/* For a zeroed tree whose settings have been filled in. */
void shares_init(struct share_tree *tree);

static inline bool shares_are_used(struct share_tree *tree)
{
    return load_racy(tree->others.lh_first);
}

/* Whether some task may run. */
static inline bool shares_have_work(struct share_tree *tree)
{
    return tree->root.whole.first;
}

/* Puts a share, which may be zeroed or in the tree already, below `parent`; or takes it out if that is null. */
void share_place(struct share_tree *tree, struct share *share, struct share *parent, uint32_t weight, int64_t now);

void share_set_limit(struct share_tree *tree, struct share *share, int64_t limit, int64_t now);

/* Lets a share that has been cancelled use this much CPU time soon, whatever it has had. */
void share_forgive(struct share_tree *tree, struct share *share, int64_t cpu_time, int64_t now);

/* Call after each change to the share's policy. */
void share_update(struct share_tree *tree, struct share *share, int64_t now);

/* policy_add, and that. Says whether the task may preempt. */
bool share_add(struct share_tree *tree, struct share *share, struct task *task, int64_t now);

/* The share whose policy gives the next slice; null if none may. With `threads_only`, one that has a queued thread. */
struct share *shares_pick(struct share_tree *tree, bool threads_only);

/* As the policy's functions of these names, with the other shares taken into account. */
bool share_should_switch(struct share *share, const struct slice *slice, bool at_tick, int64_t now);
int64_t share_preempt_at(struct share *share, const struct slice *slice, const struct run *run, struct runq *q,
                         int64_t now);

/* Charges the share and those above it, up to any that holds `except`, which may be null. */
void share_charge(struct share_tree *tree, struct share *share, const struct share *except, int64_t cpu_time,
                  int64_t now);

/* Whether the share, or one above it, has used up its limit. */
bool share_is_throttled(const struct share *share);

void share_hold_thread(struct share_tree *tree, struct share *share, int change, int64_t now);

/* Lets those shares run again that have waited long enough for their limit, or may have a thread now. */
void shares_review(struct share_tree *tree, int64_t now);
