/* A P's own run queue. It has no bound, so a task's children never take a shared lock. Its lock is contended only
 * by a thief, and costs the owner one compare-and-swap.
 *
 * A task's children run in the order in which it started them, and before older work. Fork-join work thus goes depth
 * first, and keeps few stacks alive. So that this shuts nobody out, the P levels its queue whenever sysmon looks. */
#pragma once

#include "core/lock.h"
#include "core/task_list.h"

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

/* Empties the run-next slot onto the back of the queue. The caller holds the lock. */
static inline void runq_demote_next(struct runq *q)
{
    struct task *next = PEEK(q->next);
    if (!next) return;
    POKE(q->next, NULL);
    list_push(&q->ready, next);
}

/* Sends everything that would jump the queue to its back. The caller holds the lock. */
static inline void runq_level(struct runq *q)
{
    runq_demote_next(q);
    list_move_all(&q->ready, &q->born);
    list_move_all(&q->ready, &q->children);
}

static inline void runq_push_next(struct runq *q, struct task *task)
{
    lock_acquire(&q->lock);
    runq_demote_next(q);
    POKE(q->next, task);
    lock_release(&q->lock);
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
    lock_acquire(&q->lock);
    if (yielding) list_push(&q->ready, yielding);
    list_move_all_to_front(&q->children, &q->born);
    struct task *task = PEEK(q->next);
    if (UNLIKELY(q->woken.head) && (!q->woken_ran_last || !(task || runq_backlog(q)))) {
        task = list_pop(&q->woken);
        q->woken_ran_last = true;
    } else {
        if (task)
            POKE(q->next, NULL);
        else
            task = list_pop(q->children.head ? &q->children : &q->ready);
        q->woken_ran_last = false;
    }
    lock_release(&q->lock);
    return task;
}
