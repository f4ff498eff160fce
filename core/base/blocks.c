#include "core/base/blocks.h"

#include "core/base/lock.h"

#define SLAB_SIZE ((size_t)256 << 10)

static struct lock lock;
static void *free_blocks[BLOCK_SIZE_MAX / CACHE_LINE + 1]; /* by size, each chained through its first word */
static char *fresh;
static size_t fresh_size;

static size_t lines_for(size_t size)
{
    return (size + CACHE_LINE - 1) / CACHE_LINE;
}

static void *cut(size_t size)
{
    if (fresh_size < size) {
        char *slab = os_map_sparse(SLAB_SIZE);
        if (!slab) return NULL;
        fresh = slab;
        fresh_size = SLAB_SIZE;
    }
    fresh_size -= size;
    return fresh + fresh_size;
}

void *block_alloc(size_t size)
{
    if (size > BLOCK_SIZE_MAX) return NULL;
    void **list = &free_blocks[lines_for(size)];
    lock_acquire(&lock, RANK_LEAF);
    void *block = *list;
    if (block)
        *list = *(void **)block;
    else
        block = cut(lines_for(size) * CACHE_LINE);
    lock_release(&lock);
    return block;
}

void block_free(void *block, size_t size)
{
    void **list = &free_blocks[lines_for(size)];
    lock_acquire(&lock, RANK_LEAF);
    *(void **)block = *list;
    *list = block;
    lock_release(&lock);
}
