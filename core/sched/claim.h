/* A tree of claims on the CPU. Among siblings, the one that has had the least CPU for its weight goes first, as in
 * Linux's fair scheduler. This is part of the policy, and as pure: see policy.h. */
#pragma once

#include "core/base/base.h"

struct claim {
    struct claim *parent;
    uint32_t weight;
    uint64_t vruntime; /* CPU time over weight; it wraps around */
    int64_t cpu_time;
    bool is_queued; /* it has a task that may run, and so is in its parent's heap */
    bool is_urgent; /* that task has just woken, which lets the claim go up to a slice ahead */

    uint64_t key;
    struct claim *heap_child, *heap_next, *heap_previous;

    /* Of its children. */
    struct claim *first;
    uint64_t floor;            /* the vruntime of the last to be picked, or to run with no rival */
    uint64_t newborn_vruntime; /* where the next new one starts */
};

/* Makes a claim that is not queued a child of `parent`, as if it were new. */
void claim_adopt(struct claim *parent, struct claim *claim, int64_t slice);

/* Changes one claim. Its parent is the caller's to change next. */
void claim_set(struct claim *claim, bool is_queued, bool is_urgent, int64_t slice);
void claim_charge(struct claim *claim, int64_t cpu_time, int64_t slice);

/* Puts it this far ahead of the last sibling to be picked, in vruntime. */
void claim_set_lead(struct claim *claim, uint64_t lead, int64_t slice);

/* The leaf that should run next, below a claim that has a queued child. */
struct claim *claim_pick(struct claim *root);

/* Whether an urgent claim should take the CPU from this leaf, which is running. */
bool claim_is_outranked(const struct claim *leaf);

/* Whether the first leaf has had less than the second, where their branches part. */
bool claim_is_owed_more(const struct claim *leaf, const struct claim *other);

bool claim_holds(const struct claim *claim, const struct claim *leaf);
