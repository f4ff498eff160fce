#include "core/sched/claim.h"

enum {
    WEIGHT_SCALE = 1 << 10,
    /* A stream of new claims, each of which ends within a slice, counts as this many. */
    NEWBORNS_WEIGH = 4,
};

static uint64_t over_weight(const struct claim *claim, int64_t cpu_time)
{
    return (uint64_t)cpu_time * WEIGHT_SCALE / claim->weight;
}

static bool is_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

static uint64_t later_of(uint64_t a, uint64_t b)
{
    return is_before(a, b) ? b : a;
}

/* ---- A pairing heap. The first child's `heap_previous` is its parent in the heap. ---- */

static struct claim *meld(struct claim *a, struct claim *b)
{
    if (!a || !b) return a ? a : b;
    struct claim *top = is_before(b->key, a->key) ? b : a, *below = top == a ? b : a;
    below->heap_next = top->heap_child;
    if (top->heap_child) top->heap_child->heap_previous = below;
    below->heap_previous = top;
    top->heap_child = below;
    return top;
}

static struct claim *meld_siblings(struct claim *siblings)
{
    struct claim *pairs = NULL, *top = NULL;
    while (siblings) {
        struct claim *a = siblings, *b = a->heap_next;
        siblings = b ? b->heap_next : NULL;
        struct claim *pair = meld(a, b);
        pair->heap_next = pairs;
        pairs = pair;
    }
    for (struct claim *next; pairs; pairs = next) {
        next = pairs->heap_next;
        top = meld(top, pairs);
    }
    return top;
}

static void heap_remove(struct claim *claim)
{
    struct claim **first = &claim->parent->first, *previous = claim->heap_previous;
    if (*first == claim) {
        *first = NULL;
    } else {
        *(previous->heap_child == claim ? &previous->heap_child : &previous->heap_next) = claim->heap_next;
        if (claim->heap_next) claim->heap_next->heap_previous = previous;
    }
    *first = meld(*first, meld_siblings(claim->heap_child));
}

static void heap_insert(struct claim *claim, int64_t slice)
{
    claim->key = claim->vruntime - (claim->is_urgent ? over_weight(claim, slice) : 0);
    claim->heap_child = NULL;
    claim->parent->first = meld(claim->parent->first, claim);
}

/* ---- The rule ---- */

void claim_adopt(struct claim *parent, struct claim *claim, int64_t slice)
{
    claim->parent = parent;
    claim->cpu_time = 0;
    claim->vruntime = parent->newborn_vruntime =
        later_of(parent->newborn_vruntime, parent->floor - over_weight(claim, slice));
}

void claim_set(struct claim *claim, bool is_queued, bool is_urgent, int64_t slice)
{
    if (is_queued == claim->is_queued && is_urgent == claim->is_urgent) return;
    if (claim->is_queued) {
        heap_remove(claim);
    } else {
        /* It has saved up a slice at most. One that has been idle for so long that it seems far ahead has too. */
        uint64_t least = claim->parent->floor - over_weight(claim, slice);
        if (claim->vruntime - least > UINT64_C(1) << 56) claim->vruntime = least;
    }
    claim->is_queued = is_queued;
    claim->is_urgent = is_urgent;
    if (is_queued) heap_insert(claim, slice);
}

void claim_charge(struct claim *claim, int64_t cpu_time, int64_t slice)
{
    if (claim->is_queued) heap_remove(claim);
    claim->vruntime += over_weight(claim, cpu_time);
    if (claim->cpu_time < slice) claim->parent->newborn_vruntime += over_weight(claim, cpu_time) / NEWBORNS_WEIGH;
    claim->cpu_time += cpu_time;
    if (claim->is_queued) heap_insert(claim, slice);
    /* With no rival it is not picked again, and one that comes later is not owed that time. */
    struct claim *parent = claim->parent;
    if (!parent->first) parent->floor = later_of(parent->floor, claim->vruntime);
}

struct claim *claim_pick(struct claim *root)
{
    struct claim *claim = root;
    for (; claim->first; claim = claim->first) claim->floor = later_of(claim->floor, claim->first->key);
    return claim;
}

bool claim_is_outranked(const struct claim *leaf)
{
    for (const struct claim *claim = leaf; claim->parent; claim = claim->parent) {
        const struct claim *first = claim->parent->first;
        if (first && first != claim && first->is_urgent && is_before(first->key, claim->vruntime)) return true;
    }
    return false;
}

bool claim_holds(const struct claim *claim, const struct claim *leaf)
{
    while (leaf && leaf != claim) leaf = leaf->parent;
    return leaf;
}

bool claim_is_owed_more(const struct claim *leaf, const struct claim *other)
{
    while (leaf->parent && !claim_holds(leaf->parent, other)) leaf = leaf->parent;
    while (other && other->parent != leaf->parent) other = other->parent;
    return other && is_before(leaf->vruntime, other->vruntime);
}

void claim_set_lead(struct claim *claim, uint64_t lead, int64_t slice)
{
    if (claim->is_queued) heap_remove(claim);
    claim->vruntime = claim->parent->floor + lead;
    if (claim->is_queued) heap_insert(claim, slice);
}
