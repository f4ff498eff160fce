/* Where descriptors come from. */
#pragma once

#include "core/sched/task.h"

struct task_cache {
    struct task *free;
    unsigned count;
    struct task *spare_batch;
    uint64_t next_id;
};

enum { TASK_BATCH = 128, ID_BATCH = 1024 };

/* Calls `visit` for each descriptor in use, until it returns false; says whether it got through. Takes no lock. */
bool tasks_visit(bool (*visit)(struct task *task, void *arg), void *arg);

/* Gives back the pages of descriptors that nobody has needed for a while. Returns when to call again. Spawner only. */
int64_t tasks_trim(int64_t now);

bool task_cache_refill(struct task_cache *cache);
void task_cache_overflow(struct task_cache *cache);
void task_cache_take_ids(struct task_cache *cache);

/* A descriptor with a new id, or null. */
static inline struct task *task_alloc(struct task_cache *cache)
{
    if (UNLIKELY(!cache->free) && !task_cache_refill(cache)) return NULL;
    if (UNLIKELY(cache->next_id % ID_BATCH == 0)) task_cache_take_ids(cache);
    struct task *task = cache->free;
    cache->free = task->next;
    cache->count--;
    __builtin_prefetch(task->next, 1);
    task->id = cache->next_id++;
    task_set_state(task, TASK_NEW);
    return task;
}

static inline void task_free(struct task_cache *cache, struct task *task)
{
    if (UNLIKELY(cache->count == TASK_BATCH)) task_cache_overflow(cache);
    task->id = 0; /* a dump checks this after it has read the rest */
    task_set_state(task, TASK_FREE);
    atomic_thread_fence(memory_order_release);
    task->next = cache->free;
    cache->free = task;
    cache->count++;
}
