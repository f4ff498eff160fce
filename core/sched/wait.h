/* The one park step. Every wait, by a task or a plain thread, goes:
 *
 *   waiter                                   waker
 *   wait_init; lock; join a queue; unlock
 *   wait_park                                lock; wait_claim; hand over any data; unlock; wait_wake
 *   if the event lost: lock; leave the queue; unlock
 *
 * Exactly one claim succeeds: the event's, the deadline's or a cancellation's. The waker does not touch the object
 * after its unlock, so the waiter may free it at once. */
#pragma once

#include "core/base/blocks.h"
#include "core/base/deadline.h"
#include "core/sched/enter.h"
#include "core/sched/ready.h"
#include "core/sched/switch.h"

#define WAIT_PENDING INT32_MIN

enum wait_reason {
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_GROUP,
    WAIT_SLEEP, /* this and the rest are cancellable */
    WAIT_SEND,
    WAIT_RECEIVE,
    WAIT_SELECT,
    WAIT_COND,
    WAIT_SEMAPHORE,
    WAIT_FD,
    WAIT_REASONS
};

/* As dumps, traces and the gdb helper name them. */
extern const char *const wait_reason_names[WAIT_REASONS];

/* A wait's place in a queue, which is a ring. */
struct waiter {
    struct waiter *next, *previous; /* `next` is null once it is out */
    struct wait *wait;
    void *data;
};

/* What ends the cancellable waits of a group's tasks when it is closed. Every channel begins with one, so that programs
 * can receive from a group's. */
struct cancellation {
    struct lock lock;
    bool closed;
    atomic_bool needs_signals; /* some task has been in an interruptible section or a stoppable call */
    struct waiter *waiters;
};

struct wait {
    atomic_int result; /* WAIT_PENDING until claimed */
    atomic_uint woken; /* for a waiter that sleeps on its own thread */
    struct task *task; /* null for such a waiter */
    enum wait_reason reason;
    bool has_rivals;       /* more than one party may claim it */
    uint8_t sample_weight; /* nonzero if ready_at is set */
    const void *object;    /* what it waits on, for reports; an fd is its number */
    int64_t since, deadline;
    union {
        int64_t ready_at;          /* for a task */
        struct wait *next_to_wake; /* for a waiter that sleeps on its own thread */
    };
    struct waiter *winner; /* through which it was claimed, if any */
    struct waiter for_cancellation;
};

/* Where a wait's records go, and whatever else others will reach through them: off the stack for a packable task, which
 * is packed only if its `struct wait` lies there. Otherwise at `on_stack`, which may be null. */
static inline void *records_place(struct task *self, void *on_stack, size_t size)
{
    void *block = self && UNLIKELY(task_is_packable(self)) ? block_alloc(size) : NULL;
    return block ? block : on_stack;
}

static inline void records_release(void *records, void *on_stack, size_t size)
{
    if (UNLIKELY(records != on_stack)) block_free(records, size);
}

/* `self` is what runtime_enter gave, here and below. */
static inline void wait_init(struct wait *wait, struct task *self, enum wait_reason reason, const void *object,
                             int64_t deadline)
{
    /* A task that cannot get a timer waits as a thread does, so that no wait fails for want of memory. */
    bool parks = self && !task_is_pinned(self) && (deadline == CEDE_FOREVER || timers_reserve(&task_p(self)->timers));
    store_relaxed(wait->result, WAIT_PENDING);
    store_relaxed(wait->woken, 0);
    wait->task = parks ? self : NULL;
    if (parks) task_set_state(self, TASK_WAITING);
    wait->reason = reason;
    wait->has_rivals = false;
    if (deadline != CEDE_FOREVER || reason == WAIT_SELECT || reason == WAIT_FD || (self && self->fiber->cancel))
        wait->has_rivals = true;
    wait->sample_weight = 0;
    wait->object = object;
    wait->since = load_relaxed(coarse_now);
    wait->deadline = deadline;
    wait->winner = NULL;
}

static inline bool wait_claim(struct wait *wait, int result)
{
    if (LIKELY(!wait->has_rivals)) {
        store_relaxed(wait->result, result); /* the lock of its one queue admits one claim */
        return true;
    }
    int pending = WAIT_PENDING;
    return atomic_compare_exchange_strong(&wait->result, &pending, result);
}

/* For a waiter that will not call wait_park after all, and is in no queue. */
static inline void wait_skip(struct wait *wait)
{
    if (wait->task) task_set_state(wait->task, TASK_RUNNING);
}

/* The same for one that may be in some. False if somebody has claimed the wait, so it must park. */
static inline bool wait_withdraw(struct wait *wait, int result)
{
    if (!wait_claim(wait, result)) return false;
    wait_skip(wait);
    return true;
}

/* Whether wait_park's result means that the waiter may still be in its queue. */
static inline bool wait_was_cut_short(int result)
{
    return result == -ETIMEDOUT || result == -ECANCELED;
}

static inline void wait_sample(struct wait *wait, uint8_t weight, int64_t ready_at)
{
    wait->sample_weight = weight;
    wait->ready_at = ready_at;
}

static inline int wait_end(struct wait *wait, struct task *self)
{
    self->fiber->wait = NULL;
    if (UNLIKELY(wait->sample_weight)) p_note_delay(task_p(self), wait->ready_at, wait->sample_weight);
    return load_relaxed(wait->result);
}

/* One wake-up in so many is timed. A prime, so as not to fall in step with a program's own cycle. */
enum { WAKES_PER_SAMPLE = 251 };

int wait_park_slow(struct wait *wait, struct task *self);
void wait_wake_slow(struct wait *wait);

/* Returns the winning claim's result: -ETIMEDOUT for the deadline, -ECANCELED for a cancellation. */
static inline int wait_park(struct wait *wait, struct task *self)
{
    if (UNLIKELY(!wait->task || wait->deadline != CEDE_FOREVER || self->fiber->cancel || task_is_packable(self)))
        return wait_park_slow(wait, self);
    self->fiber->wait = wait;
    task_suspend(self);
    return wait_end(wait, self);
}

/* Ends a wait that the caller has claimed. */
ALWAYS_INLINE void wait_wake(struct wait *wait, struct task *self)
{
    if (UNLIKELY(!wait->task || !self)) {
        wait_wake_slow(wait);
        return;
    }
    struct p *p = task_p(self);
    if (UNLIKELY(++p->wakes == WAKES_PER_SAMPLE)) {
        p->wakes = 0;
        wait_sample(wait, WAKES_PER_SAMPLE, os_now());
    }
    race_point();
    if (TRACING) trace_wake(p, wait->task);
    task_set_state(wait->task, TASK_RUNNABLE);
    ready_next(p, self, wait->task);
}

static inline void waiters_push(struct waiter **queue, struct waiter *waiter)
{
    struct waiter *head = *queue;
    if (LIKELY(!head)) {
        *queue = waiter->next = waiter->previous = waiter;
        return;
    }
    waiter->next = head;
    waiter->previous = head->previous;
    head->previous->next = waiter;
    head->previous = waiter;
}

static inline void waiters_remove(struct waiter **queue, struct waiter *waiter)
{
    if (waiter->next == waiter) {
        *queue = NULL;
    } else {
        waiter->previous->next = waiter->next;
        waiter->next->previous = waiter->previous;
        if (*queue == waiter) *queue = waiter->next;
    }
    waiter->next = NULL;
}

/* Takes the waiter out of the queue that `lock` guards, if it is still there. */
static inline void waiters_leave(struct waiter **queue, struct waiter *waiter, struct lock *lock)
{
    lock_acquire(lock, RANK_OBJECT);
    if (waiter->next) waiters_remove(queue, waiter);
    lock_release(lock);
}

static inline bool waiter_claim(struct waiter *waiter, int result)
{
    if (UNLIKELY(!wait_claim(waiter->wait, result))) return false;
    waiter->wait->winner = waiter;
    return true;
}

/* Takes out waiters until it can claim one; null if there is none. */
static inline struct waiter *waiters_claim_one(struct waiter **queue, int result)
{
    for (struct waiter *waiter; (waiter = *queue);) {
        waiters_remove(queue, waiter);
        if (waiter_claim(waiter, result)) return waiter;
    }
    return NULL;
}

/* Waits that were claimed under a lock, to be ended after it is dropped. Starts zeroed. */
struct wake_batch {
    struct task_list tasks;
    struct wait *threads;
    int64_t began; /* 0 until it has a task */
};

void wake_batch_add(struct wake_batch *batch, struct wait *wait);
void waiters_claim_all(struct waiter **queue, int result, struct wake_batch *batch);
void wait_wake_all(struct wake_batch *batch, struct task *self);

/* For the scheduler: wakes the batch's threads, and appends its tasks to `woken`. */
void wake_batch_collect(struct wake_batch *batch, struct task_list *woken);
