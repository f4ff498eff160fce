/* Stacks are cut from chunks of address space, so that a million of them take few mappings.
 *
 * A free stack is warm (it has its pages, and a fiber ready to run) or cold (only a bit in its chunk). The trimmer
 * turns warm stacks that nobody needed for a whole period into cold ones, and unmaps a chunk when all of it is cold. */
#include "core/stack.h"

#include "core/blocks.h"
#include "core/diag/diag.h"
#include "core/settings.h"

enum {
    SMALLEST_SHIFT = 17,
    STEPS_PER_DOUBLING = 4,
    CLASSES = 2 * STACK_PACKABLE,
    CHUNK_STACKS_MOST = 64,
    COLOURS = 8,
};

#define CHUNK_SIZE_MOST ((size_t)40 << 20)
#define TRIM_PERIOD (500 * CEDE_MS)

struct stack_chunk {
    char *base;
    uint64_t cold;    /* a bit for each stack */
    uint64_t lasting; /* those whose guard outlives their pages */
    uint64_t vacant;  /* those whose task is packed */
    unsigned stacks;
    struct stack_chunk *next; /* among its class's that have a cold stack */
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
static atomic_bool trimmer_called;

uint8_t stack_default_class;

size_t stack_class_size(uint8_t stack_class)
{
    stack_class %= STACK_PACKABLE;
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

static bool chunk_add(struct stack_pool *pool, size_t stack_size)
{
    struct stack_chunk *chunk = block_alloc(sizeof *chunk);
    if (!chunk) return false;
    /* Chunks double with demand, so that a small program takes little address space. */
    int64_t most = min64(CHUNK_STACKS_MOST, (int64_t)(CHUNK_SIZE_MOST / stack_size));
    unsigned stacks = (unsigned)max64(1, min64(most, (int64_t)pool->mapped));
    char *base = os_map_sparse(stacks * stack_size);
    if (!base && stacks > 1) {
        stacks = 1;
        base = os_map_sparse(stack_size);
    }
    if (!base) {
        block_free(chunk, sizeof *chunk);
        return false;
    }
    checkers_add_roots(base, stacks * stack_size);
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
    bool packable = stack_class & STACK_PACKABLE;
    struct fiber *fiber = NULL;
    if ((!pool->with_cold && !chunk_add(pool, size)) || (packable && !(fiber = block_alloc(sizeof *fiber)))) {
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
    char *top = base + stack_class_size(stack_class) - (slot % COLOURS) * 3 * CACHE_LINE;
    if (!packable) {
        top -= (sizeof *fiber + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
        fiber = (struct fiber *)top;
    }
    guarded = guarded || guard_install_lasting(base);
    *fiber = (struct fiber){.guarded = guarded, .stack_class = stack_class, .base = base, .top = top, .chunk = chunk};
    POKE(fiber->sp, cpu_context_make(top, task_fiber_main, fiber));
    if (checkers) checkers_add_fiber(fiber);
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
    if (checkers) checkers_renew_fiber(fiber);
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

static uint64_t bit_of(struct fiber *fiber)
{
    return (uint64_t)1 << ((size_t)(fiber->base - fiber->chunk->base) / slot_size(fiber->stack_class));
}

/* A page table goes only with a mapping that covers all of it, so this takes in the empty neighbours on both sides. */
static void vacate_run(struct stack_chunk *chunk, size_t size, uint64_t *fresh)
{
    uint64_t empty = chunk->cold | chunk->vacant;
    unsigned first = (unsigned)__builtin_ctzll(*fresh), end = first;
    while (first && (empty >> (first - 1) & 1)) first--;
    while (end < chunk->stacks && (empty >> end & 1)) end++;
    uint64_t run = 0;
    for (unsigned slot = first; slot < end; slot++) run |= (uint64_t)1 << slot;
    os_map_afresh(chunk->base + first * size, (end - first) * size);
    chunk->lasting &= ~run;
    *fresh &= ~run;
}

void stacks_vacate(struct fiber **fibers, size_t count)
{
    for (size_t i = 0; i < count;) {
        struct stack_chunk *chunk = fibers[i]->chunk;
        uint8_t stack_class = fibers[i]->stack_class;
        uint64_t fresh = 0;
        for (; i < count && fibers[i]->chunk == chunk; i++) {
            guard_reclaim(fibers[i]);
            POKE(fibers[i]->guarded, false);
            fresh |= bit_of(fibers[i]);
        }
        lock_acquire(&lock);
        chunk->vacant |= fresh;
        pools[stack_class].with_pages -= (size_t)__builtin_popcountll(fresh);
        while (fresh) vacate_run(chunk, slot_size(stack_class), &fresh);
        lock_release(&lock);
    }
}

void stack_reoccupy(struct fiber *fiber)
{
    lock_acquire(&lock);
    fiber->chunk->vacant &= ~bit_of(fiber);
    pools[fiber->stack_class].with_pages++;
    lock_release(&lock);
}

static void cool_down(struct stack_pool *pool, struct fiber *fiber)
{
    struct stack_chunk *chunk = fiber->chunk;
    uint64_t bit = bit_of(fiber);
    guard_reclaim(fiber);
    bool lasting = PEEK(fiber->guarded), packable = fiber->stack_class & STACK_PACKABLE;
    if (checkers) checkers_remove_fiber(fiber);
    os_discard(fiber->base + STACK_GUARD, stack_class_size(fiber->stack_class) - STACK_GUARD);
    if (packable) pack_free_fiber(fiber);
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
        checkers_remove_roots(doomed->base, doomed->stacks * stack_size);
        os_unmap(doomed->base, doomed->stacks * stack_size);
        block_free(doomed, sizeof *doomed);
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
    int64_t next = min64(pack_some(now), trim(now));
    inspect_allow();
    return next;
}
