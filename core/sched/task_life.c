#include "core/sched/task_life.h"

static struct {
    struct lock lock;
    struct task_cache cache;
    _Atomic uint64_t started;
} plain OWN_CACHE_LINE;

static atomic_int names_being_copied;

struct task *task_new_on_plain_thread(const struct task_spec *spec, struct task_traits traits)
{
    lock_acquire(&plain.lock, RANK_PLAIN_TASKS);
    struct task *task = task_new(&plain.cache, spec, traits);
    if (task) add_relaxed(plain.started, 1);
    lock_release(&plain.lock);
    if (task) cpu_group_hold(cpu_group_at(traits.group), 1);
    return task;
}

uint64_t tasks_started_by_plain_threads(void)
{
    return load_relaxed(plain.started);
}

/* A task that ends clears its name and then reads the count, so one of the two sides sees the other. */
void task_copy_name(struct task *task, char kept[NAME_KEPT + 1])
{
    atomic_fetch_add(&names_being_copied, 1);
    atomic_thread_fence(memory_order_seq_cst);
    name_keep(kept, load_racy(task->name));
    atomic_fetch_sub(&names_being_copied, 1);
}

bool task_names_are_being_copied(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    return load_acquire(names_being_copied);
}
