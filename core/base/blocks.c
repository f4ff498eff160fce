/* A slab holds blocks of one size, and is aligned so that a block's address leads to its header. The trimmer gives back
 * the pages of free blocks, and lets a slab that has none in use serve another size. */
#include "core/base/blocks.h"

#include "core/base/free_map.h"
#include "core/base/lock.h"
#include "core/base/trimmer.h"

#define SLAB_SIZE ((size_t)256 << 10)

struct slab {
    struct free_map blocks;
    LIST_ENTRY(slab) link; /* in `with_room` or `unused`, unless it is full */
    bool is_dirty;         /* a block has been freed since it was last trimmed */
    struct slab *next_dirty;
    uint64_t bits[FREE_MAP_WORDS(SLAB_SIZE / CACHE_LINE)];
} OWN_CACHE_LINE;

LIST_HEAD(slab_list, slab);

static struct lock lock;
static struct slab_list with_room[BLOCK_SIZE_MAX / CACHE_LINE + 1]; /* by the lines in a block */
static struct slab_list unused;
static struct slab *dirty, *ripe; /* those that became dirty in this period, and in the one before */
static struct trimmer trimmer;

static size_t lines_for(size_t size)
{
    return size ? (size + CACHE_LINE - 1) / CACHE_LINE : 1;
}

static struct slab *add_slab(size_t lines)
{
    struct slab *slab = LIST_FIRST(&unused);
    if (slab) LIST_REMOVE(slab, link);
    if (!slab) slab = os_map_sparse_aligned(SLAB_SIZE);
    if (!slab) return NULL;
    size_t size = lines * CACHE_LINE;
    free_map_init(&slab->blocks, slab + 1, size, (SLAB_SIZE - sizeof *slab) / size, slab->bits, true);
    LIST_INSERT_HEAD(&with_room[lines], slab, link);
    return slab;
}

void *block_alloc(size_t size)
{
    if (size > BLOCK_SIZE_MAX) return NULL;
    lock_acquire(&lock, RANK_LEAF);
    struct slab *slab = LIST_FIRST(&with_room[lines_for(size)]);
    if (!slab) slab = add_slab(lines_for(size));
    void *block = slab ? free_map_take(&slab->blocks) : NULL;
    if (slab && !slab->blocks.free_count) LIST_REMOVE(slab, link);
    lock_release(&lock);
    return block;
}

void block_free(void *block, size_t size)
{
    struct slab *slab = (struct slab *)((uintptr_t)block & -SLAB_SIZE);
    lock_acquire(&lock, RANK_LEAF);
    if (!slab->blocks.free_count) LIST_INSERT_HEAD(&with_room[lines_for(size)], slab, link);
    free_map_put(&slab->blocks, block);
    bool was_clean = !slab->is_dirty;
    if (was_clean) {
        slab->is_dirty = true;
        slab->next_dirty = dirty;
        dirty = slab;
    }
    lock_release(&lock);
    if (was_clean) trimmer_call(&trimmer);
}

static bool trim_a_slab(void)
{
    struct slab *slab = ripe;
    if (!slab) return false;
    lock_acquire(&lock, RANK_LEAF);
    ripe = slab->next_dirty;
    slab->is_dirty = false;
    if (slab->blocks.free_count < slab->blocks.item_count) {
        free_map_discard(&slab->blocks);
    } else {
        os_discard((char *)slab + os_page_size(), SLAB_SIZE - os_page_size());
        LIST_REMOVE(slab, link);
        LIST_INSERT_HEAD(&unused, slab, link);
    }
    lock_release(&lock);
    return true;
}

static bool begin_period(void)
{
    lock_acquire(&lock, RANK_LEAF);
    ripe = dirty;
    dirty = NULL;
    lock_release(&lock);
    return ripe;
}

int64_t blocks_trim(int64_t now)
{
    return trimmer_run(&trimmer, now, trim_a_slab, begin_period);
}
