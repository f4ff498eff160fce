/* Descriptors. They move between each P's cache and the shared pool in whole batches, so the lock is taken once in
 * TASK_BATCH tasks. They do not come from malloc, whose lock a queued thread may hold. */
#include "core/sched/task_pool.h"
#include "core/base/lock.h"

#define FIRST_SLAB ((size_t)64 << 10)

static struct {
    struct lock lock;
    struct task *batches; /* chained through the first descriptor's arg */
    struct task *fresh, *fresh_end;
    size_t mapped;
} pool;

/* Enough for four thousand million tasks. The gdb helper reads these too. */
enum { SLABS_MAX = 1 << 17 };
static struct span task_slabs[SLABS_MAX];
static atomic_size_t task_slab_count;

static _Atomic uint64_t ids_taken;

bool tasks_visit(bool (*visit)(struct task *task, void *arg), void *arg)
{
    for (struct span *slab = task_slabs, *end = slab + load_acquire(task_slab_count); slab < end; slab++)
        for (struct task *task = (struct task *)slab->begin; task < (struct task *)slab->end; task++)
            if (load_racy(task->id) && !visit(task, arg)) return false;
    return true;
}

static bool map_slab(void)
{
    /* Growing by a quarter keeps the unused part small beside the used. */
    size_t size = FIRST_SLAB;
    while (size < HUGE_PAGE && size < pool.mapped / 4) size *= 2;
    size_t count = load_relaxed(task_slab_count);
    struct task *slab = count < SLABS_MAX ? os_map(size) : NULL;
    if (!slab) return false;
    sanitizers_add_roots(slab, size);
    task_slabs[count] = (struct span){(uintptr_t)slab, (uintptr_t)slab + size};
    store_release(task_slab_count, count + 1);
    pool.mapped += size;
    pool.fresh = slab;
    pool.fresh_end = slab + size / sizeof *slab;
    return true;
}

static struct task *take_batch(void)
{
    lock_acquire(&pool.lock, RANK_POOL);
    struct task *batch = pool.batches;
    bool fresh = !batch && (pool.fresh != pool.fresh_end || map_slab());
    if (batch) pool.batches = batch->arg;
    if (fresh) {
        batch = pool.fresh;
        pool.fresh += TASK_BATCH;
    }
    lock_release(&pool.lock);
    for (int i = 0; fresh && i < TASK_BATCH - 1; i++) batch[i].next = &batch[i + 1];
    return batch;
}

bool task_cache_refill(struct task_cache *cache)
{
    cache->free = cache->spare_batch ? cache->spare_batch : take_batch();
    cache->spare_batch = NULL;
    cache->count = cache->free ? TASK_BATCH : 0;
    return cache->free;
}

void task_cache_overflow(struct task_cache *cache)
{
    if (cache->spare_batch) {
        lock_acquire(&pool.lock, RANK_POOL);
        cache->spare_batch->arg = pool.batches;
        pool.batches = cache->spare_batch;
        lock_release(&pool.lock);
    }
    cache->spare_batch = cache->free;
    cache->free = NULL;
    cache->count = 0;
}

void task_cache_take_ids(struct task_cache *cache)
{
    cache->next_id = atomic_fetch_add_explicit(&ids_taken, ID_BATCH, memory_order_relaxed) + 1;
}
