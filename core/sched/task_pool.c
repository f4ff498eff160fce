/* Descriptors. They move between each P's cache and the shared pool in whole batches, so the lock is taken once in
 * TASK_BATCH tasks. They do not come from malloc, whose lock a queued thread may hold.
 *
 * The trimmer shelves the batches that nobody needed for a whole period: each descriptor becomes a bit in its slab's
 * map, and pages that hold no others are given back. They stay mapped, and a descriptor of zeros is a free one. */
#include "core/sched/task_pool.h"

#include "core/base/blocks.h"
#include "core/base/free_map.h"
#include "core/base/lock.h"
#include "core/base/trimmer.h"

#define FIRST_SLAB ((size_t)64 << 10)

/* So few batches are not worth a wake-up of the trimmer. */
enum { BATCHES_KEPT = 16, SHELVED_AT_ONCE = 64 };

struct shelf {
    struct free_map tasks;
    struct shelf *next_stocked, *next_dirty;
    bool is_dirty; /* it has gained descriptors since its pages were last given back */
    uint64_t bits[];
};

static struct {
    struct lock lock;
    struct task *batches; /* chained through the first descriptor's arg */
    size_t batch_count;
    size_t unneeded;       /* the lowest batch_count of this period */
    struct shelf *stocked; /* those with a descriptor; between them they hold a whole number of batches */
    struct shelf *dirty;
    struct task *fresh, *fresh_end;
    size_t mapped;
} pool;

static struct trimmer trimmer;

/* Enough for four thousand million tasks. The gdb helper reads these too. */
enum { SLABS_MAX = 1 << 17 };
static struct span task_slabs[SLABS_MAX];
static atomic_size_t task_slab_count;

/* One for each slab, highest address first, which is the order in which the kernel tends to map them. */
static struct shelf *shelves[SLABS_MAX];

static _Atomic uint64_t ids_taken;

bool tasks_visit(bool (*visit)(struct task *task, void *arg), void *arg)
{
    for (struct span *slab = task_slabs, *end = slab + load_acquire(task_slab_count); slab < end; slab++)
        for (struct task *task = (struct task *)slab->begin; task < (struct task *)slab->end; task++)
            if (load_racy(task->id) && !visit(task, arg)) return false;
    return true;
}

static void put_slab_to_use(struct shelf *shelf, struct task *slab, size_t tasks)
{
    size_t count = load_relaxed(task_slab_count), place = count;
    for (; place && shelves[place - 1]->tasks.items < (char *)slab; place--) shelves[place] = shelves[place - 1];
    shelves[place] = shelf;
    sanitizers_add_roots(slab, tasks * sizeof *slab);
    task_slabs[count] = (struct span){(uintptr_t)slab, (uintptr_t)(slab + tasks)};
    store_release(task_slab_count, count + 1);
    pool.mapped += tasks * sizeof *slab;
    pool.fresh = slab;
    pool.fresh_end = slab + tasks;
}

/* Called with the lock, which it drops while it maps. If another P has added a slab meanwhile, that one is used. */
static void add_slab(void)
{
    /* Growing by a quarter keeps the unused part small beside the used. */
    size_t size = FIRST_SLAB;
    while (size < HUGE_PAGE && size < pool.mapped / 4) size *= 2;
    size_t tasks = size / sizeof(struct task);
    size_t shelf_size = sizeof(struct shelf) + FREE_MAP_WORDS(tasks) * sizeof(uint64_t);
    lock_release(&pool.lock);
    struct shelf *shelf = block_alloc(shelf_size);
    struct task *slab = shelf ? os_map(size) : NULL;
    if (slab) {
        shelf->is_dirty = false;
        free_map_init(&shelf->tasks, slab, sizeof *slab, tasks, shelf->bits, false);
    }
    lock_acquire(&pool.lock, RANK_POOL);
    if (slab && pool.fresh == pool.fresh_end && load_relaxed(task_slab_count) < SLABS_MAX) {
        put_slab_to_use(shelf, slab, tasks);
        return;
    }
    if (slab) os_unmap(slab, size);
    if (shelf) block_free(shelf, shelf_size);
}

static struct task *pop_batch(void)
{
    struct task *batch = pool.batches;
    pool.batches = batch->arg;
    if (--pool.batch_count < pool.unneeded) pool.unneeded = pool.batch_count;
    return batch;
}

static struct task *unshelve_batch(void)
{
    struct task *batch = NULL, **link = &batch;
    for (int i = 0; i < TASK_BATCH; i++) {
        struct shelf *shelf = pool.stocked;
        *link = free_map_take(&shelf->tasks);
        link = &(*link)->next;
        if (!shelf->tasks.free_count) pool.stocked = shelf->next_stocked;
    }
    *link = NULL;
    return batch;
}

static struct task *take_batch(void)
{
    lock_acquire(&pool.lock, RANK_POOL);
    struct task *batch = pool.batches ? pop_batch() : pool.stocked ? unshelve_batch() : NULL;
    if (!batch && pool.fresh == pool.fresh_end) add_slab();
    bool fresh = !batch && pool.fresh != pool.fresh_end;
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
        bool has_surplus = ++pool.batch_count > BATCHES_KEPT;
        lock_release(&pool.lock);
        if (has_surplus) trimmer_call(&trimmer);
    }
    cache->spare_batch = cache->free;
    cache->free = NULL;
    cache->count = 0;
}

void task_cache_take_ids(struct task_cache *cache)
{
    cache->next_id = atomic_fetch_add_explicit(&ids_taken, ID_BATCH, memory_order_relaxed) + 1;
}

/* ---- Trimming ---- */

static struct shelf *shelf_of(struct task *task)
{
    size_t low = 0;
    for (size_t high = load_relaxed(task_slab_count) - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (shelves[middle]->tasks.items > (char *)task)
            low = middle + 1;
        else
            high = middle;
    }
    return shelves[low];
}

static void shelve(struct task *task)
{
    struct shelf *shelf = shelf_of(task);
    if (!shelf->tasks.free_count) {
        shelf->next_stocked = pool.stocked;
        pool.stocked = shelf;
    }
    if (!shelf->is_dirty) {
        shelf->is_dirty = true;
        shelf->next_dirty = pool.dirty;
        pool.dirty = shelf;
    }
    free_map_put(&shelf->tasks, task);
}

static bool shelve_an_unneeded_batch(void)
{
    lock_acquire(&pool.lock, RANK_POOL);
    bool found = pool.unneeded > BATCHES_KEPT;
    if (found) {
        pool.unneeded--;
        for (struct task *task = pop_batch(); task; task = task->next) shelve(task);
    }
    lock_release(&pool.lock);
    return found;
}

static bool discard_a_dirty_shelf(void)
{
    struct shelf *shelf = pool.dirty;
    if (!shelf) return false;
    lock_acquire(&pool.lock, RANK_POOL);
    pool.dirty = shelf->next_dirty;
    shelf->is_dirty = false;
    struct free_map *tasks = &shelf->tasks;
    if (tasks->free_count < tasks->item_count)
        os_forbid_huge_pages(tasks->items, tasks->item_count * sizeof(struct task));
    free_map_discard(tasks);
    lock_release(&pool.lock);
    return true;
}

/* Pages go last, when each run of them takes one system call. */
static bool trim_some(void)
{
    for (int i = 0; i < SHELVED_AT_ONCE; i++)
        if (!shelve_an_unneeded_batch()) return discard_a_dirty_shelf();
    return true;
}

static bool begin_period(void)
{
    lock_acquire(&pool.lock, RANK_POOL);
    pool.unneeded = pool.batch_count;
    bool has_surplus = pool.batch_count > BATCHES_KEPT;
    lock_release(&pool.lock);
    return has_surplus;
}

int64_t tasks_trim(int64_t now)
{
    return trimmer_run(&trimmer, now, trim_some, begin_period);
}
