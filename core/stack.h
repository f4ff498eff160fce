/* Stacks, each with a fiber on top and a guard at the bottom. */
#pragma once

#include "core/task.h"

#define STACK_GUARD ((size_t)68 << 10)

/* A P's own fibers of the default size. */
struct fiber_cache {
    struct fiber *free;
    unsigned count;
};

enum { FIBER_CACHE_MOST = 32, FIBER_CACHE_WHEN_IDLE = 4 };

extern uint8_t stack_default_class;

void stacks_init(void);

/* Sizes are rounded up to a class, by a quarter at most. */
uint8_t stack_class_of(size_t size);
size_t stack_class_size(uint8_t stack_class);

/* A fiber with a saved context, which may still lack its guard; null if there is no room. */
struct fiber *fiber_obtain(struct fiber_cache *cache, uint8_t stack_class);

/* Returns all but the newest `keep` fibers to the shared pool. */
void fiber_cache_shrink(struct fiber_cache *cache, unsigned keep);

/* For a fiber that does not belong in a cache. No thread may be on it. */
void fiber_pool(struct fiber *fiber);

/* How many stacks have pages, and their address space. */
void stacks_count(uint64_t *count, uint64_t *bytes);

/* Gives back the pages of stacks that nobody has needed for a while. Returns when to call again. Spawner only. */
int64_t stacks_trim(int64_t now);

static inline struct fiber *fiber_cache_pop(struct fiber_cache *cache)
{
    struct fiber *fiber = cache->free;
    cache->free = fiber->next_free;
    cache->count--;
    return fiber;
}

/* The caller may still be on this fiber: only its own P can take it again. */
static inline void fiber_cache_push(struct fiber_cache *cache, struct fiber *fiber)
{
    if (UNLIKELY(cache->count == FIBER_CACHE_MOST)) fiber_cache_shrink(cache, FIBER_CACHE_MOST / 2);
    fiber->next_free = cache->free;
    cache->free = fiber;
    cache->count++;
}

/* The part of the fiber's stack that frames may use. */
static inline struct span fiber_stack(struct fiber *fiber)
{
    return (struct span){(uintptr_t)fiber->base + STACK_GUARD, (uintptr_t)fiber->top};
}

/* For pack.c, which holds its lock. The first gives back the pages, guards and page tables of these fibers' stacks. */
void stacks_vacate(struct fiber **fibers, size_t count);
void stack_reoccupy(struct fiber *fiber);

/* ---- pack.c ---- */

/* By a task that is about to park. */
void pack_offer(struct fiber *fiber);

/* For a fiber that has been claimed and is marked as packed. It may lack its guard afterwards. */
void pack_restore(struct fiber *fiber);

/* Spawner only. The first packs some of the tasks that have waited long enough, and returns when to call again; the
 * second frees a packable fiber whose stack has gone. */
int64_t pack_some(int64_t now);
void pack_free_fiber(struct fiber *fiber);

/* ---- guard.c ---- */

void guards_init(void);

/* Guards a stack for good, if the kernel can do so without a mapping. */
bool guard_install_lasting(char *base);

/* Guards a fiber that is about to run, and that has been claimed. False if there is no room. */
bool guard_lend(struct fiber *fiber);

/* Takes back a lent guard, if any, from a fiber that is about to be discarded. */
void guard_reclaim(struct fiber *fiber);
