/* Stacks are cut from chunks of address space, so that a million of them take few mappings.
 *
 * A free stack is warm (it has its pages, and a fiber ready to run) or cold (only a bit in its chunk). The trimmer
 * turns warm stacks that nobody needed for a whole period into cold ones, and unmaps a chunk when all of it is cold. */
#include "core/stack.h"

#include "core/diag/diag.h"
#include "core/settings.h"

enum {
    SMALLEST_SHIFT = 17,
    STEPS_PER_DOUBLING = 4,
    CLASSES = (30 - SMALLEST_SHIFT) * STEPS_PER_DOUBLING + 1,
    CHUNK_STACKS_MOST = 64,
    COLOURS = 8,
};

#define CHUNK_SIZE_MOST ((size_t)40 << 20)
#define TRIM_PERIOD (500 * CEDE_MS)

struct stack_chunk {
    char *base;
    uint64_t cold;    /* a bit for each stack */
    uint64_t lasting; /* those whose guard outlives their pages */
    unsigned stacks;
    struct stack_chunk *next; /* among its class's that have a cold stack, or among the unused records */
};

struct stack_pool {
    struct fiber *warm; /* newest first */
    size_t warm_count;
    size_t unneeded; /* the lowest warm_count of this period */
    struct stack_chunk *with_cold;
    size_t mapped, with_pages; /* stacks */
};

static struct lock lock;
static struct stack_pool pools[CLASSES];
static struct stack_chunk *unused_records;
static atomic_bool trimmer_called;

uint8_t stack_default_class;

size_t stack_class_size(uint8_t stack_class)
{
    size_t step = ((size_t)1 << (SMALLEST_SHIFT + stack_class / STEPS_PER_DOUBLING)) / STEPS_PER_DOUBLING;
    return step * (STEPS_PER_DOUBLING + stack_class % STEPS_PER_DOUBLING);
}

uint8_t stack_class_of(size_t size)
{
    uint8_t stack_class = 0;
    while (stack_class_size(stack_class) < size || stack_class_size(stack_class) % os_page_size()) stack_class++;
    return stack_class;
}

/* A spare page lies under each stack. A power of two apart, their tops would all fall in a few sets of the TLB. */
static size_t slot_size(uint8_t stack_class)
{
    return os_page_size() + stack_class_size(stack_class);
}

void stacks_init(void)
{
    stack_default_class = stack_class_of(settings.stack_size);
    guards_init();
}

static uint64_t all_stacks(const struct stack_chunk *chunk)
{
    return UINT64_MAX >> (CHUNK_STACKS_MOST - chunk->stacks);
}

static void record_free(struct stack_chunk *record)
{
    record->next = unused_records;
    unused_records = record;
}

static bool records_reserve(void)
{
    if (unused_records) return true;
    struct stack_chunk *records = os_map(os_page_size());
    for (size_t i = 0; records && i < os_page_size() / sizeof *records; i++) record_free(&records[i]);
    return records;
}

static bool chunk_add(struct stack_pool *pool, size_t stack_size)
{
    if (!records_reserve()) return false;
    /* Chunks double with demand, so that a small program takes little address space. */
    int64_t most = min64(CHUNK_STACKS_MOST, (int64_t)(CHUNK_SIZE_MOST / stack_size));
    unsigned stacks = (unsigned)max64(1, min64(most, (int64_t)pool->mapped));
    char *base = os_map_sparse(stacks * stack_size);
    if (!base && stacks > 1) {
        stacks = 1;
        base = os_map_sparse(stack_size);
    }
    if (!base) return false;
    struct stack_chunk *chunk = unused_records;
    unused_records = chunk->next;
    *chunk = (struct stack_chunk){.base = base, .stacks = stacks};
    chunk->cold = all_stacks(chunk);
    pool->with_cold = chunk;
    pool->mapped += stacks;
    return true;
}

/* Makes a fiber on a cold stack. Called with the lock, which it drops before it touches a page. */
static struct fiber *warm_up(struct stack_pool *pool, uint8_t stack_class)
{
    size_t size = slot_size(stack_class);
    if (!pool->with_cold && !chunk_add(pool, size)) {
        lock_release(&lock);
        return NULL;
    }
    struct stack_chunk *chunk = pool->with_cold;
    unsigned slot = (unsigned)__builtin_ctzll(chunk->cold);
    chunk->cold &= chunk->cold - 1;
    pool->with_pages++;
    if (!chunk->cold) pool->with_cold = chunk->next;
    bool guarded = chunk->lasting >> slot & 1;
    lock_release(&lock);

    char *base = chunk->base + slot * size + os_page_size();
    /* Tops that all lay at one offset in their page would fight over a few sets of the cache. */
    uintptr_t top = (uintptr_t)base + stack_class_size(stack_class) - (slot % COLOURS) * 3 * CACHE_LINE;
    struct fiber *fiber = (struct fiber *)((top - sizeof *fiber) & -(uintptr_t)CACHE_LINE);
    guarded = guarded || guard_install_lasting(base);
    *fiber = (struct fiber){.guarded = guarded, .stack_class = stack_class, .base = base, .chunk = chunk};
    POKE(fiber->sp, cpu_context_make(fiber, task_fiber_main, fiber));
    return fiber;
}

static struct fiber *warm_pop(struct stack_pool *pool)
{
    struct fiber *fiber = pool->warm;
    pool->warm = fiber->next_free;
    if (--pool->warm_count < pool->unneeded) pool->unneeded = pool->warm_count;
    return fiber;
}

struct fiber *fiber_obtain(struct fiber_cache *cache, uint8_t stack_class)
{
    bool cached = stack_class == stack_default_class;
    if (cached && cache->free) return fiber_cache_pop(cache);
    struct stack_pool *pool = &pools[stack_class];
    lock_acquire(&lock);
    if (!pool->warm) return warm_up(pool, stack_class);
    struct fiber *fiber = warm_pop(pool);
    while (cached && pool->warm && cache->count < FIBER_CACHE_WHEN_IDLE) fiber_cache_push(cache, warm_pop(pool));
    lock_release(&lock);
    return fiber;
}

static void warm_push(struct fiber *fiber)
{
    struct stack_pool *pool = &pools[fiber->stack_class];
    fiber->next_free = pool->warm;
    pool->warm = fiber;
    pool->warm_count++;
}

static void call_trimmer(void)
{
    if (!PEEK(trimmer_called) && !atomic_exchange(&trimmer_called, true)) spawner_wake();
}

void fiber_pool(struct fiber *fiber)
{
    lock_acquire(&lock);
    warm_push(fiber);
    lock_release(&lock);
    call_trimmer();
}

void fiber_cache_shrink(struct fiber_cache *cache, unsigned keep)
{
    if (cache->count <= keep) return;
    struct fiber **link = &cache->free;
    for (unsigned i = 0; i < keep; i++) link = &(*link)->next_free;
    struct fiber *surplus = *link;
    *link = NULL;
    cache->count = keep;
    lock_acquire(&lock);
    for (struct fiber *next; surplus; surplus = next) {
        next = surplus->next_free;
        warm_push(surplus);
    }
    lock_release(&lock);
    call_trimmer();
}

static void cool_down(struct stack_pool *pool, struct fiber *fiber)
{
    struct stack_chunk *chunk = fiber->chunk;
    size_t size = stack_class_size(fiber->stack_class);
    uint64_t bit = (uint64_t)1 << ((size_t)(fiber->base - chunk->base) / slot_size(fiber->stack_class));
    guard_reclaim(fiber);
    bool lasting = PEEK(fiber->guarded);
    os_discard(fiber->base + STACK_GUARD, size - STACK_GUARD);
    lock_acquire(&lock);
    if (!chunk->cold) {
        chunk->next = pool->with_cold;
        pool->with_cold = chunk;
    }
    chunk->cold |= bit;
    pool->with_pages--;
    if (lasting) chunk->lasting |= bit;
    lock_release(&lock);
}

static void unmap_cold_chunks(struct stack_pool *pool, size_t stack_size)
{
    struct stack_chunk *doomed = NULL;
    lock_acquire(&lock);
    for (struct stack_chunk **link = &pool->with_cold, *chunk; (chunk = *link);) {
        if (chunk->cold != all_stacks(chunk)) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        pool->mapped -= chunk->stacks;
        chunk->next = doomed;
        doomed = chunk;
    }
    lock_release(&lock);
    for (struct stack_chunk *next; doomed; doomed = next) {
        next = doomed->next;
        os_unmap(doomed->base, doomed->stacks * stack_size);
        lock_acquire(&lock);
        record_free(doomed);
        lock_release(&lock);
    }
}

/* Cools a few unneeded stacks, and says whether there may be more. */
static bool trim_some(struct stack_pool *pool)
{
    for (int i = 0; i < CHUNK_STACKS_MOST; i++) {
        lock_acquire(&lock);
        struct fiber *fiber = NULL;
        if (pool->unneeded) {
            pool->unneeded--;
            fiber = warm_pop(pool);
        }
        lock_release(&lock);
        if (!fiber) return false;
        cool_down(pool, fiber);
    }
    return true;
}

void stacks_count(uint64_t *count, uint64_t *bytes)
{
    for (int i = 0; i < CLASSES; i++) {
        *count += GLIMPSE(pools[i].with_pages);
        *bytes += GLIMPSE(pools[i].with_pages) * stack_class_size((uint8_t)i);
    }
}

static int64_t trim(int64_t now)
{
    static int64_t period_end;
    if (now < period_end) return period_end;
    if (!atomic_load(&trimmer_called)) return CEDE_FOREVER;
    for (int i = 0; i < CLASSES; i++)
        if (trim_some(&pools[i])) return now; /* the spawner has threads to see to in between */

    atomic_store(&trimmer_called, false);
    for (int i = 0; i < CLASSES; i++) {
        unmap_cold_chunks(&pools[i], slot_size((uint8_t)i));
        lock_acquire(&lock);
        pools[i].unneeded = pools[i].warm_count;
        if (pools[i].warm) atomic_store(&trimmer_called, true);
        lock_release(&lock);
    }
    if (!atomic_load(&trimmer_called)) return CEDE_FOREVER;
    period_end = now + TRIM_PERIOD;
    return period_end;
}

int64_t stacks_trim(int64_t now)
{
    if (!inspect_try_exclude()) return now + TRIM_PERIOD;
    int64_t next = trim(now);
    inspect_allow();
    return next;
}
