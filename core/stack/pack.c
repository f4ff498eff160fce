/* Packing: the live bytes of a long-parked packable task are copied out, and its stack's page, guard and page table
 * are given back. The addresses stay its own, and the bytes return to them before it runs.
 *
 * The packer sets `packed`, issues the heavy fence and reads `sp`; a resumer clears `sp`, issues the light fence and
 * reads `packed`. So either the packer leaves the fiber alone, or the resumer comes here and waits for the lock. */
#include <string.h>

#include "core/base/blocks.h"
#include "core/base/chores.h"
#include "core/base/lock.h"
#include "core/base/process.h"
#include "core/stack/guard.h"
#include "core/stack/pack.h"

#define PACKED_AFTER (250 * CEDE_MS)

enum { PACKED_AT_ONCE = 128 };

struct pack_hold {
    const _Atomic int64_t *word;
    struct pack_hold *next;
};

static struct lock lock;
static struct fiber *_Atomic offers; /* newest first */
static struct fiber *round_left;     /* those that the packer has taken, and not yet seen to */

static void add_offer(struct fiber *fiber)
{
    if (atomic_exchange(&fiber->offered, true)) return;
    struct fiber *before = load_relaxed(offers);
    do fiber->next_offered = before;
    while (!atomic_compare_exchange_weak(&offers, &before, fiber));
    if (!before) chores_wake();
}

/* Takes the hold that *link points to out of its list. */
static void drop_hold(struct pack_hold **link)
{
    struct pack_hold *hold = *link;
    *link = hold->next;
    block_free(hold, sizeof *hold);
}

void pack_hold_until_zero(struct fiber *fiber, const _Atomic int64_t *word)
{
    if (!span_holds(fiber_stack(fiber), (uintptr_t)word)) return;
    for (struct pack_hold *hold = fiber->holds; hold; hold = hold->next)
        if (hold->word == word) return;
    struct pack_hold *hold = block_alloc(sizeof *hold);
    if (!hold) {
        fiber->is_held_for_good = true;
        return;
    }
    *hold = (struct pack_hold){word, fiber->holds};
    fiber->holds = hold;
}

void pack_review_holds(struct fiber *fiber)
{
    for (struct pack_hold **link = &fiber->holds; *link;) {
        bool frame_has_gone = (uintptr_t)(*link)->word < (uintptr_t)__builtin_frame_address(0);
        if (frame_has_gone || !load_acquire(*(*link)->word))
            drop_hold(link);
        else
            link = &(*link)->next;
    }
}

void pack_offer(struct fiber *fiber)
{
    pack_review_holds(fiber);
    if (fiber->holds || fiber->is_held_for_good) return;
    atomic_store(&fiber->packable_since, load_relaxed(coarse_now));
    if (!atomic_load(&fiber->offered)) add_offer(fiber);
}

void pack_free_fiber(struct fiber *fiber)
{
    while (fiber->holds) drop_hold(&fiber->holds);
    fiber->abandoned = load_relaxed(fiber->offered);
    if (!fiber->abandoned) block_free(fiber, sizeof *fiber);
}

static bool copy_out(struct fiber *fiber)
{
    char *sp = load_acquire(fiber->sp);
    if (!sp || !load_relaxed(fiber->packable_since)) return false;
    fiber->packed_size = (uint32_t)(fiber->top - sp);
    void *copy = block_alloc(fiber->packed_size); /* none for a deep stack, where there is little to gain */
    if (copy) fiber->packed_copy = memcpy(copy, sp, fiber->packed_size);
    return copy;
}

static void pack(struct fiber **fibers, size_t count)
{
    lock_acquire(&lock, RANK_PACKER);
    for (size_t i = 0; i < count; i++) store_relaxed(fibers[i]->packed, true);
    os_fence_heavy();
    size_t packed = 0;
    for (size_t i = 0; i < count; i++) {
        if (copy_out(fibers[i]))
            fibers[packed++] = fibers[i];
        else
            store_relaxed(fibers[i]->packed, false);
    }
    stacks_vacate(fibers, packed);
    lock_release(&lock);
}

int64_t pack_some(int64_t now)
{
    static int64_t next_round;
    if (!round_left && now >= next_round && (round_left = atomic_exchange(&offers, NULL)))
        next_round = now + PACKED_AFTER;
    struct fiber *ripe[PACKED_AT_ONCE];
    size_t count = 0;
    for (int seen = 0; round_left && seen < PACKED_AT_ONCE; seen++) {
        struct fiber *fiber = round_left;
        round_left = fiber->next_offered;
        atomic_store(&fiber->offered, false); /* first: if it parks after the next line, it offers itself again */
        int64_t since = atomic_load(&fiber->packable_since);
        if (fiber->abandoned)
            pack_free_fiber(fiber);
        else if (since && now - since < PACKED_AFTER)
            add_offer(fiber);
        else if (since && !load_relaxed(fiber->packed))
            ripe[count++] = fiber;
    }
    if (count) pack(ripe, count);
    return round_left ? now : load_relaxed(offers) ? next_round : CEDE_FOREVER;
}

void pack_restore(struct fiber *fiber)
{
    lock_acquire(&lock, RANK_PACKER);
    void *copy = fiber->packed_copy;
    if (copy) stack_reoccupy(fiber);
    store_relaxed(fiber->packable_since, 0);
    store_relaxed(fiber->packed, false);
    lock_release(&lock);
    if (!copy) return;
    store_relaxed(fiber->guarded, guard_install_lasting(fiber->base));
    memcpy(fiber->top - fiber->packed_size, copy, fiber->packed_size);
    fiber->packed_copy = NULL;
    block_free(copy, fiber->packed_size);
}
