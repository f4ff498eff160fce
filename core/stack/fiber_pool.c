/* Fibers that have no task. Each has its stack's pages, and a context that is ready to run. They move between a P's
 * cache and the shared pool in whole batches: each lies on a page of its own, so walking a list of them under the lock
 * would hold it for a TLB miss at every step. The trimmer gives back the batches that nobody needed for a whole period.
 */

#include "core/stack/fiber_pool.h"
#include "core/base/blocks.h"
#include "core/base/lock.h"
#include "core/base/trimmer.h"
#include "core/stack/guard.h"
#include "core/stack/pack.h"
#include "core/stack/readers.h"
#include "core/stack/sanitized_fiber.h"

enum { TRIMMED_AT_ONCE = 64 };

struct fiber_pool {
    struct fiber *batches; /* newest first */
    size_t batch_count;
    size_t unneeded; /* the lowest batch_count of this period */
};

void (*fiber_entry)(void *fiber);

static struct lock lock;
static struct fiber_pool pools[STACK_CLASSES];
static struct trimmer trimmer;

/* Null, with the stack given back, when out of memory. */
static struct fiber *fiber_new(struct stack stack, uint8_t stack_class)
{
    struct fiber *fiber;
    if (stack_class & STACK_PACKABLE) {
        fiber = block_alloc(sizeof *fiber);
    } else {
        stack.top -= (sizeof *fiber + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
        fiber = (struct fiber *)stack.top;
    }
    if (!fiber) {
        stack_give_back(stack_class, stack);
        return NULL;
    }
    UNSEEN_BY_TSAN(*fiber = (struct fiber){.guarded = stack.guarded,
                                           .stack_class = stack_class,
                                           .base = stack.base,
                                           .top = stack.top,
                                           .chunk = stack.chunk});
    store_relaxed(fiber->sp, cpu_context_make(stack.top, fiber_entry, fiber));
    if (sanitizers) sanitizers_add_fiber(fiber);
    return fiber;
}

static void fiber_discard(struct fiber *fiber)
{
    guard_reclaim(fiber);
    uint8_t stack_class = fiber->stack_class;
    struct stack stack = {fiber->base, fiber->top, fiber->chunk, load_relaxed(fiber->guarded)};
    if (sanitizers) sanitizers_remove_fiber(fiber);
    if (stack_class & STACK_PACKABLE) pack_free_fiber(fiber);
    stack_give_back(stack_class, stack);
}

/* Puts any more that it makes into the cache, which is empty. */
static struct fiber *make_fibers(struct fiber_cache *cache, uint8_t stack_class)
{
    struct stack stacks[STACKS_TAKEN_MAX];
    size_t count = stacks_take(stack_class, stacks, stack_class == stack_default_class ? STACKS_TAKEN_MAX : 1);
    while (count > 1) fiber_cache_push(cache, fiber_new(stacks[--count], stack_class));
    return count ? fiber_new(stacks[0], stack_class) : NULL;
}

/* The caller holds the lock. */
static struct fiber *pop_batch(struct fiber_pool *pool)
{
    struct fiber *first = pool->batches;
    if (!first) return NULL;
    pool->batches = first->batch.next;
    if (--pool->batch_count < pool->unneeded) pool->unneeded = pool->batch_count;
    return first;
}

static struct fiber_cache take_batch(struct fiber_pool *pool)
{
    lock_acquire(&lock, RANK_POOL);
    struct fiber *first = pop_batch(pool);
    lock_release(&lock);
    return (struct fiber_cache){first, first ? first->batch.size : 0};
}

static void put_batch(struct fiber *first, unsigned size)
{
    struct fiber_pool *pool = &pools[first->stack_class];
    first->batch.size = size;
    lock_acquire(&lock, RANK_POOL);
    first->batch.next = pool->batches;
    pool->batches = first;
    pool->batch_count++;
    lock_release(&lock);
    trimmer_call(&trimmer);
}

struct fiber *fiber_obtain(struct fiber_cache *cache, uint8_t stack_class)
{
    struct fiber_cache uncached = {0}; /* the batches of the other classes hold one fiber each */
    if (stack_class != stack_default_class) cache = &uncached;
    if (!cache->free) *cache = take_batch(&pools[stack_class]);
    return cache->free ? fiber_cache_pop(cache) : make_fibers(cache, stack_class);
}

void fiber_pool(struct fiber *fiber)
{
    if (sanitizers) sanitizers_renew_fiber(fiber);
    fiber->next_free = NULL;
    put_batch(fiber, 1);
}

void fiber_cache_shrink(struct fiber_cache *cache, unsigned keep)
{
    if (cache->count <= keep) return;
    struct fiber **link = &cache->free;
    for (unsigned i = 0; i < keep; i++) link = &(*link)->next_free;
    put_batch(*link, cache->count - keep);
    *link = NULL;
    cache->count = keep;
}

/* Discards a few unneeded fibers, and says whether there may be more. */
static bool trim_some(struct fiber_pool *pool)
{
    for (unsigned trimmed = 0; trimmed < TRIMMED_AT_ONCE;) {
        lock_acquire(&lock, RANK_POOL);
        bool has_unneeded = pool->unneeded;
        pool->unneeded -= has_unneeded;
        struct fiber *first = has_unneeded ? pop_batch(pool) : NULL;
        lock_release(&lock);
        if (!first) return false;
        struct fiber_cache batch = {first, first->batch.size};
        trimmed += batch.count;
        while (batch.free) fiber_discard(fiber_cache_pop(&batch));
    }
    return true;
}

static bool trim_any_pool(void)
{
    for (int i = 0; i < STACK_CLASSES; i++)
        if (trim_some(&pools[i])) return true;
    return false;
}

static bool begin_period(void)
{
    bool any_is_warm = false;
    for (int i = 0; i < STACK_CLASSES; i++) {
        stacks_unmap_cold((uint8_t)i);
        lock_acquire(&lock, RANK_POOL);
        pools[i].unneeded = pools[i].batch_count;
        if (pools[i].batches) any_is_warm = true;
        lock_release(&lock);
    }
    return any_is_warm;
}

int64_t fibers_trim(int64_t now)
{
    if (!stacks_try_exclude_readers()) return now + TRIM_PERIOD;
    int64_t next = min64(pack_some(now), trimmer_run(&trimmer, now, trim_any_pool, begin_period));
    next = min64(next, blocks_trim(now)); /* packable fibers and their copies are blocks */
    stacks_admit_readers();
    return next;
}
