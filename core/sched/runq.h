/* A P's own run queue: the tasks that share its present time slice. It has no bound, so a task's children never take a
 * shared lock. Its lock is contended only by a thief, and costs the owner one compare-and-swap.
 *
 * A task's children run in the order in which it started them, and before older work. Fork-join work thus goes depth
 * first, and keeps few stacks alive. What that shuts out goes back to the policy when the slice ends. */
#pragma once

#include "core/base/lock.h"
#include "core/sched/account.h"
#include "core/sched/task_list.h"

/* In a longer queue, a task's stack has left the nearest caches by the time that it runs. */
enum { RUNQ_OUTGROWS_CACHE = 512 };

struct runq {
    struct lock lock;
    bool light_ran_last;       /* light tasks alternate with the rest, so that neither shuts the other out */
    bool has_moved;            /* a task has been taken from `tasks` since the last tick */
    atomic_bool has_strays;    /* the slice may hold tasks of another share; changed under the scheduler's lock */
    uint16_t unreached;        /* of the light tasks, those at the front that the policy gave */
    struct task *_Atomic next; /* what the running task woke last; it runs first, while its data is in the cache */
    struct share *share;       /* that its tasks compete in; changed under both locks, while it is empty */
    struct task_list born;     /* started by the running task; they go to the front of `tasks` when it stops */
    struct task_list tasks;
    struct task_list light;
    struct task_list batch; /* from the policy's backlog, where those that are not reached get their places back */
};

static inline size_t runq_length(struct runq *q)
{
    return (load_relaxed(q->next) != NULL) + list_count(&q->born) + list_count(&q->tasks) + list_count(&q->light) +
           list_count(&q->batch);
}

/* Needs no lock. Descriptors are never unmapped, so the task may have been taken meanwhile. */
static inline bool runq_has_light(struct runq *q)
{
    struct task *next = load_relaxed(q->next);
    return list_count(&q->light) || (next && task_grade(next) == GRADE_LIGHT);
}

static inline void runq_lock(struct runq *q)
{
    lock_acquire(&q->lock, RANK_RUNQ);
}

static inline void runq_unlock(struct runq *q)
{
    lock_release(&q->lock);
}

/* The run-next slot needs no lock: only the owner fills it, and whoever empties it does so by an exchange. */
static inline struct task *runq_take_next(struct runq *q)
{
    return load_relaxed(q->next) ? atomic_exchange_explicit(&q->next, NULL, memory_order_acquire) : NULL;
}

/* Empties that slot onto the back of the light tasks or of `others`. The caller holds the lock. */
static inline void runq_demote_next(struct runq *q, struct task_list *others)
{
    struct task *next = runq_take_next(q);
    if (next) list_push(task_grade(next) == GRADE_LIGHT ? &q->light : others, next);
}

/* The exchange is a fence, as taking the lock is for every other push: see steal_any_queued. */
ALWAYS_INLINE void runq_push_next(struct runq *q, struct task *task)
{
    if (UNLIKELY(load_relaxed(q->next))) {
        runq_lock(q);
        runq_demote_next(q, &q->tasks);
        runq_unlock(q);
    }
    atomic_exchange(&q->next, task);
}

/* `list` is one of q's. */
static inline void runq_push(struct runq *q, struct task_list *list, struct task *task)
{
    runq_lock(q);
    list_push(list, task);
    runq_unlock(q);
}

/* Puts a task that yields behind every other. The caller holds the lock. */
ALWAYS_INLINE void runq_append_last(struct runq *q, struct task *task)
{
    if (UNLIKELY(q->light.head || q->batch.head)) {
        list_move_all_to_front(&q->tasks, &q->light);
        list_move_all(&q->tasks, &q->batch);
    }
    list_push(&q->tasks, task);
}

/* By the owner, after each tick of sysmon's: two tasks that wake each other do not keep the rest waiting. */
static inline void runq_tick(struct runq *q)
{
    runq_lock(q);
    if (!q->has_moved && q->tasks.head) runq_demote_next(q, &q->tasks);
    q->has_moved = false;
    runq_unlock(q);
}

/* The caller holds the lock. */
ALWAYS_INLINE struct task *runq_take_other_than_light(struct runq *q)
{
    struct task *task = runq_take_next(q);
    if (task) return task;
    struct task_list *list = q->tasks.head ? &q->tasks : &q->batch;
    task = list_pop(list);
    q->has_moved = true;
    if (UNLIKELY(list_count(list) > RUNQ_OUTGROWS_CACHE)) task_prefetch(list->head->next);
    return task;
}

/* Takes the task that should run next, or null. `yielding`, unless null, joins the queue first. */
ALWAYS_INLINE struct task *runq_pop(struct runq *q, struct task *yielding)
{
    struct task *task = yielding || list_count(&q->born) || list_count(&q->light) ? NULL : runq_take_next(q);
    if (LIKELY(task)) return task;
    runq_lock(q);
    if (yielding) runq_append_last(q, yielding);
    list_move_all_to_front(&q->tasks, &q->born);
    if (LIKELY(!q->light.head) || q->light_ran_last) task = runq_take_other_than_light(q);
    q->light_ran_last = !task && q->light.head;
    if (q->light_ran_last) {
        task = list_pop(&q->light);
        q->unreached -= q->unreached != 0;
        if (q->light.head) task_prefetch(q->light.head);
    }
    runq_unlock(q);
    return task;
}

static inline void runq_move_half(struct task_list *to, struct task_list *from)
{
    enum { STOLEN_MAX = 256 };
    list_move(to, from, (size_t)min64((int64_t)(list_count(from) + 1) / 2, STOLEN_MAX));
}

/* A stray that went unmarked to the thief would run there outside its group's weight and limit. */
static inline bool runq_may_steal(struct runq *victim, struct runq *thief)
{
    return load_racy(victim->share) == thief->share &&
           load_relaxed(victim->has_strays) <= load_relaxed(thief->has_strays);
}

/* Takes only where that allows it, and says whether it got anything. With `next_too` it takes the run-next
 * task, if that is the only one. */
static inline bool runq_steal_half(struct runq *victim, struct runq *thief, bool next_too)
{
    struct task_list light = {0}, others = {0};
    runq_lock(victim);
    if (!runq_may_steal(victim, thief)) {
        runq_unlock(victim);
        return false;
    }
    if (next_too && runq_length(victim) == 1) runq_demote_next(victim, &victim->tasks);
    struct task_list *oldest = victim->batch.head   ? &victim->batch
                               : victim->tasks.head ? &victim->tasks
                                                    : &victim->born;
    runq_move_half(&light, &victim->light);
    runq_move_half(&others, oldest);
    runq_unlock(victim);
    if (!light.head && !others.head) return false;

    runq_lock(thief);
    list_move_all(&thief->light, &light);
    list_move_all(oldest == &victim->batch ? &thief->batch : &thief->tasks, &others);
    runq_unlock(thief);
    return true;
}
