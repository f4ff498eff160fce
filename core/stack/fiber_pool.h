/* Where a task gets its fiber, and leaves it. */
#pragma once

#include "core/stack/stack.h"

/* A P's own fibers of the default size. */
struct fiber_cache {
    struct fiber *free;
    unsigned count;
};

enum { FIBER_CACHE_MAX = 32, FIBER_CACHE_WHEN_IDLE = 4 };

/* A fiber with a saved context, which may still lack its guard; null if there is no room. */
struct fiber *fiber_obtain(struct fiber_cache *cache, uint8_t stack_class);

/* Returns all but the newest `keep` fibers to the shared pool. */
void fiber_cache_shrink(struct fiber_cache *cache, unsigned keep);

/* For a fiber that does not belong in a cache. No thread may be on it. */
void fiber_pool(struct fiber *fiber);

/* Gives back the pages of stacks that nobody has needed for a while. Returns when to call again. Spawner only. */
int64_t fibers_trim(int64_t now);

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
    if (UNLIKELY(cache->count == FIBER_CACHE_MAX)) fiber_cache_shrink(cache, FIBER_CACHE_MAX / 2);
    fiber->next_free = cache->free;
    cache->free = fiber;
    cache->count++;
}
