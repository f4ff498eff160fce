/* Stacks are cut from chunks of address space, so that a million of them take few mappings.
 * One that no fiber has is cold: it has no pages, and is only a bit in its chunk. */
#include "core/stack/stack.h"

#include "core/base/blocks.h"
#include "core/base/lock.h"
#include "core/base/settings.h"
#include "core/stack/guard.h"

enum { SMALLEST_SHIFT = 17, STEPS_PER_DOUBLING = 4, CHUNK_STACKS_MAX = 64, COLOURS = 8 };

/* Stacks that are taken ahead of need are at most this share of those in use. */
enum { AHEAD_ONE_IN = 16 };

#define CHUNK_SIZE_MAX ((size_t)40 << 20)

struct stack_chunk {
    char *base;
    uint64_t cold;    /* a bit for each stack */
    uint64_t lasting; /* those whose guard outlives their pages */
    uint64_t vacant;  /* those whose task is packed */
    unsigned stacks;
    struct stack_chunk *next; /* among its class's that have a cold stack */
};

struct stack_pool {
    struct stack_chunk *with_cold;
    size_t mapped, with_pages; /* stacks */
};

static struct lock lock;
static struct stack_pool pools[STACK_CLASSES];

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

char *stack_base_above(const struct fiber *fiber)
{
    return fiber->base + slot_size(fiber->stack_class);
}

void stacks_init(void)
{
    stack_default_class = stack_class_of(settings.stack_size);
    guards_init();
}

static uint64_t all_stacks(const struct stack_chunk *chunk)
{
    return UINT64_MAX >> (CHUNK_STACKS_MAX - chunk->stacks);
}

static struct stack_chunk *chunk_new(unsigned stacks, size_t stack_size)
{
    struct stack_chunk *chunk = block_alloc(sizeof *chunk);
    if (!chunk) return NULL;
    char *base = os_map_sparse(stacks * stack_size);
    if (!base) {
        block_free(chunk, sizeof *chunk);
        return NULL;
    }
    sanitizers_add_roots(base, stacks * stack_size);
    *chunk = (struct stack_chunk){.base = base, .stacks = stacks};
    chunk->cold = all_stacks(chunk);
    return chunk;
}

/* Called with the lock, which it drops meanwhile: mmap waits for the page faults of every other thread. */
static void chunk_add(struct stack_pool *pool, size_t stack_size)
{
    /* Chunks double with demand, so that a small program takes little address space. */
    int64_t most = min64(CHUNK_STACKS_MAX, (int64_t)(CHUNK_SIZE_MAX / stack_size));
    unsigned stacks = (unsigned)max64(1, min64(most, (int64_t)pool->mapped));
    lock_release(&lock);
    struct stack_chunk *chunk = chunk_new(stacks, stack_size);
    if (!chunk && stacks > 1) chunk = chunk_new(1, stack_size);
    lock_acquire(&lock, RANK_POOL);
    if (!chunk) return;
    chunk->next = pool->with_cold;
    pool->with_cold = chunk;
    pool->mapped += chunk->stacks;
}

static struct stack take_cold(struct stack_pool *pool, uint8_t stack_class)
{
    struct stack_chunk *chunk = pool->with_cold;
    unsigned slot = (unsigned)__builtin_ctzll(chunk->cold);
    chunk->cold &= chunk->cold - 1;
    pool->with_pages++;
    if (!chunk->cold) pool->with_cold = chunk->next;
    char *base = chunk->base + slot * slot_size(stack_class) + os_page_size();
    /* Tops that all lay at one offset in their page would fight over a few sets of the cache. */
    char *top = base + stack_class_size(stack_class) - (slot % COLOURS) * 3 * CACHE_LINE;
    return (struct stack){base, top, chunk, .guarded = chunk->lasting >> slot & 1};
}

size_t stacks_take(uint8_t stack_class, struct stack *stacks, size_t most)
{
    struct stack_pool *pool = &pools[stack_class];
    size_t count = 0;
    lock_acquire(&lock, RANK_POOL);
    if (!pool->with_cold) chunk_add(pool, slot_size(stack_class));
    if (pool->with_cold) {
        do stacks[count++] = take_cold(pool, stack_class);
        while (count < most && count < pool->with_pages / AHEAD_ONE_IN && pool->with_cold);
    }
    lock_release(&lock);

    /* One system call for many pages costs much less than a fault for each. */
    struct span tops[STACKS_TAKEN_MAX];
    for (size_t i = 0; i < count; i++) {
        uintptr_t in_top_page = (uintptr_t)stacks[i].top - 1;
        tops[i] = (struct span){in_top_page, in_top_page + os_page_size()};
    }
    if (count > 1) os_populate_many(tops, count);
    guards_install_lasting(stacks, count);
    return count;
}

static uint64_t bit_at(struct stack_chunk *chunk, const char *base, uint8_t stack_class)
{
    return (uint64_t)1 << ((size_t)(base - chunk->base) / slot_size(stack_class));
}

static uint64_t bit_of(struct fiber *fiber)
{
    return bit_at(fiber->chunk, fiber->base, fiber->stack_class);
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
            store_relaxed(fibers[i]->guarded, false);
            fresh |= bit_of(fibers[i]);
        }
        lock_acquire(&lock, RANK_POOL);
        chunk->vacant |= fresh;
        pools[stack_class].with_pages -= (size_t)__builtin_popcountll(fresh);
        while (fresh) vacate_run(chunk, slot_size(stack_class), &fresh);
        lock_release(&lock);
    }
}

void stack_reoccupy(struct fiber *fiber)
{
    lock_acquire(&lock, RANK_POOL);
    fiber->chunk->vacant &= ~bit_of(fiber);
    pools[fiber->stack_class].with_pages++;
    lock_release(&lock);
}

void stack_give_back(uint8_t stack_class, struct stack stack)
{
    struct stack_pool *pool = &pools[stack_class];
    struct stack_chunk *chunk = stack.chunk;
    uint64_t bit = bit_at(chunk, stack.base, stack_class);
    os_discard(stack.base + STACK_GUARD, stack_class_size(stack_class) - STACK_GUARD);
    lock_acquire(&lock, RANK_POOL);
    if (!chunk->cold) {
        chunk->next = pool->with_cold;
        pool->with_cold = chunk;
    }
    chunk->cold |= bit;
    pool->with_pages--;
    if (stack.guarded) chunk->lasting |= bit;
    lock_release(&lock);
}

void stacks_unmap_cold(uint8_t stack_class)
{
    struct stack_pool *pool = &pools[stack_class];
    size_t stack_size = slot_size(stack_class);
    struct stack_chunk *doomed = NULL;
    lock_acquire(&lock, RANK_POOL);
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
        sanitizers_remove_roots(doomed->base, doomed->stacks * stack_size);
        os_unmap(doomed->base, doomed->stacks * stack_size);
        block_free(doomed, sizeof *doomed);
    }
}

void stacks_count(uint64_t *count, uint64_t *bytes)
{
    for (int i = 0; i < STACK_CLASSES; i++) {
        *count += load_racy(pools[i].with_pages);
        *bytes += load_racy(pools[i].with_pages) * stack_class_size((uint8_t)i);
    }
}
