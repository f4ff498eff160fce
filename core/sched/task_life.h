/* The scheduler's part in a task's start and end. */
#pragma once

#include "core/sched/ready.h"
#include "core/sched/switch.h"
#include "core/sched/thread_state.h"

struct task_spec {
    cede_fn *fn;
    void *arg;
    cede_wg *wg;
    char *name;
};

/* Null when out of memory. The traits go apart from the rest, so that the compiler keeps them in a register. */
ALWAYS_INLINE struct task *task_new(struct task_cache *cache, const struct task_spec *spec, struct task_traits traits)
{
    struct task *task = task_alloc(cache);
    if (UNLIKELY(!task)) return NULL;
    task->fn = spec->fn;
    task->arg = spec->arg;
    task->wg = spec->wg;
    task->name = spec->name;
    store_relaxed(task->off_depth, 0);
    store_relaxed(task->blocking_depth, 0);
    store_relaxed(task->inside, true);
    store_relaxed(task->grade, GRADE_NEW);
    task->traits = traits;
    order_release(task);
    return task;
}

/* The same for a plain thread, which must then pass the task to ready_submit. */
struct task *task_new_on_plain_thread(const struct task_spec *spec, struct task_traits traits);

/* How many have been made so. */
uint64_t tasks_started_by_plain_threads(void);

/* Queues a new task behind the others that `self` has started. */
ALWAYS_INLINE void task_spawn(struct p *p, struct task *self, struct task *task)
{
    add_relaxed(p->tasks_started, 1);
    if (task->traits.group) group_reserve_take(&p->groups, task->traits.group);
    if (UNLIKELY(!may_share_slice(p, self, task))) {
        struct task_list alone = list_of(task);
        ready_submit(&alone, os_now());
        return;
    }
    runq_push(&p->runq, &p->runq.born, task);
    ready_wake_idle_p();
}

/* Ends the running task, which is inside the runtime, after run_end has given `may_switch`. Returns when the fiber has
 * another. */
ALWAYS_INLINE void task_exit(struct task *task, struct fiber *fiber, bool may_switch, bool is_sanitized)
{
    struct m *m = task->m;
    struct p *p = load_relaxed(m->p);
    uint32_t group = task->traits.group;
    if (group) group_reserve_put(&p->groups, group);
    if (UNLIKELY(task->traits.has_gate)) preempt_close_gate(m);
    if (TRACING) trace_run_ends(p->trace, "ended");
    m_set_task(m, NULL);
    task_free(&p->tasks, task);

    struct task *next = NULL;
    if (UNLIKELY(fiber->lock_depth | fiber->locks_held | fiber->carries)) {
        thread_state_end(m, fiber);
        m->must_end = fiber->lock_depth | fiber->pinning_locks; /* or the next task would own what this one left */
        fiber->lock_depth = fiber->locks_held = fiber->pinning_locks = 0;
    } else if (LIKELY(may_switch)) {
        next = runq_pop(&p->runq, NULL);
    }
    if (UNLIKELY(!next) && group) m_lap(m, group);
    if (!is_sanitized && next && task_can_start_on(next, fiber->stack_class)) {
        task_bind(next, fiber, m); /* it runs on this very stack, with no switch at all */
        m_set_task(m, next);
        return;
    }
    if (!is_sanitized && LIKELY(fiber->stack_class == stack_default_class)) {
        fiber_cache_push(&p->fibers, fiber);
        switch_from(m, fiber, next);
    } else {
        m->dead_fiber = fiber; /* the shared pool may have it only once this thread is off it */
        m->chosen = next;
        switch_to_scheduler(m, fiber, true);
    }
}

/* Copies the name of a task that may be ending. */
void task_copy_name(struct task *task, char kept[NAME_KEPT + 1]);

/* A task that has cleared its name may free it once this is false, which takes only a moment. */
bool task_names_are_being_copied(void);
