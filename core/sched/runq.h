/* A P's own run queue. It has no bound, so a task's children never take a shared lock. Its lock is contended only
 * by a thief, and costs the owner one compare-and-swap.
 *
 * A task's children run in the order in which it started them, and before older work. Fork-join work thus goes depth
 * first, and keeps few stacks alive. So that this shuts nobody out, the P levels its queue whenever sysmon looks. */
#pragma once

#include "core/base/lock.h"
#include "core/sched/task_list.h"

/* In a longer queue, a task's stack has left the nearest caches by the time that its turn comes. */
enum { RUNQ_OUTGROWS_CACHE = 512 };

struct runq {
    struct lock lock;
    bool woken_ran_last;       /* it takes turns with the rest, so that neither shuts the other out */
    struct task *_Atomic next; /* what the running task woke last; it runs first, while its data is in the cache */
    struct task_list born;     /* started in this turn */
    struct task_list children; /* started in earlier turns, the latest turn's first */
    struct task_list ready;
    struct task_list woken; /* by a timer, I/O or a plain thread */
};

/* Without the run-next slot and the woken tasks. */
static inline size_t runq_backlog(struct runq *q)
{
    return list_count(&q->born) + list_count(&q->children) + list_count(&q->ready);
}

static inline size_t runq_length(struct runq *q)
{
    return (PEEK(q->next) != NULL) + runq_backlog(q) + list_count(&q->woken);
}

/* The run-next slot needs no lock: only the owner fills it, and whoever empties it does so by an exchange. */
static inline struct task *runq_take_next(struct runq *q)
{
    return PEEK(q->next) ? atomic_exchange_explicit(&q->next, NULL, memory_order_acquire) : NULL;
}

/* Empties that slot onto the back of the queue. The caller holds the lock. */
static inline void runq_demote_next(struct runq *q)
{
    struct task *next = runq_take_next(q);
    if (next) list_push(&q->ready, next);
}

/* Sends everything that would jump the queue to its back. The caller holds the lock. */
static inline void runq_level(struct runq *q)
{
    runq_demote_next(q);
    list_move_all(&q->ready, &q->born);
    list_move_all(&q->ready, &q->children);
}

/* With no fence, this can cross with the last searcher going idle. The task then still has this P, and sysmon's next
 * look wakes a helper. */
ALWAYS_INLINE void runq_push_next(struct runq *q, struct task *task)
{
    if (UNLIKELY(PEEK(q->next))) {
        lock_acquire(&q->lock);
        runq_demote_next(q);
        lock_release(&q->lock);
    }
    STORE_RELEASE(q->next, task);
}

/* `list` is one of q's, here and below. */
static inline void runq_push(struct runq *q, struct task_list *list, struct task *task)
{
    lock_acquire(&q->lock);
    list_push(list, task);
    lock_release(&q->lock);
}

/* Moves up to `count` tasks from `from`. */
static inline void runq_fill(struct runq *q, struct task_list *list, struct task_list *from, size_t count)
{
    lock_acquire(&q->lock);
    list_move(list, from, count);
    lock_release(&q->lock);
}

/* Takes the task that should run next, or null. `yielding`, unless null, joins the queue first. */
ALWAYS_INLINE struct task *runq_pop(struct runq *q, struct task *yielding)
{
    struct task *task = yielding || list_count(&q->born) || list_count(&q->woken) ? NULL : runq_take_next(q);
    if (LIKELY(task)) return task;
    lock_acquire(&q->lock);
    if (yielding) list_push(&q->ready, yielding);
    list_move_all_to_front(&q->children, &q->born);
    bool serves_woken = UNLIKELY(q->woken.head) && !q->woken_ran_last;
    if (!serves_woken && !(task = runq_take_next(q))) task = list_pop(q->children.head ? &q->children : &q->ready);
    q->woken_ran_last = !task && q->woken.head;
    if (!task && (task = list_pop(&q->woken)) && q->woken.head) task_prefetch(q->woken.head);
    if (UNLIKELY(list_count(&q->ready) > RUNQ_OUTGROWS_CACHE) && q->ready.head->next->started)
        task_prefetch(q->ready.head->next);
    lock_release(&q->lock);
    return task;
}
