/* Deadlines. Each P has two heaps: one of parked tasks, to which only it adds, and one of call timers, to which any
 * thread may. Any thread may fire either, or remove from it. */
#pragma once

#include "core/base/lock.h"
#include "core/base/timerfd.h"
#include "core/sched/task_list.h"

#define TIMER_IDLE UINT32_MAX

struct timer_entry {
    int64_t deadline;
    struct timer *timer;
};

struct timer_heap {
    struct lock lock;
    atomic_uint count;
    unsigned capacity;
    bool holds_calls;
    struct timer_entry *entries;
    _Atomic int64_t earliest; /* meaningful while count > 0 */
};

struct p;
struct wake_batch;

/* A timer that calls a function, under its heap's lock, on any of the runtime's threads. */
struct call_timer {
    struct timer timer;
    int64_t (*fire)(struct call_timer *timer, int64_t deadline, int64_t now,
                    struct wake_batch *batch); /* gives the next deadline */
};

/* Expires no later than the earliest deadline of any heap, or a moment later where timers are dense. */
extern struct timerfd timers_timerfd;

bool timers_grow(struct timer_heap *heap);

/* Makes room for one more timer. False when out of memory. */
static inline bool timers_reserve(struct timer_heap *heap)
{
    return LIKELY(load_relaxed(heap->count) < heap->capacity) || timers_grow(heap);
}

void timer_add(struct p *p, struct timer *timer, int64_t deadline);

/* Afterwards the timer is neither in a heap nor firing. */
void timer_remove(struct timer *timer);

/* Chooses the timer's heap. `self` is what runtime_enter gave. */
void call_timer_init(struct call_timer *timer, struct task *self);

/* CEDE_FOREVER stops it, and then it is not firing either. False when out of memory. */
bool call_timer_set(struct call_timer *timer, int64_t deadline);

bool timers_pending(struct p *p);

/* Whether the P has very many timers, and the next few are close together. */
bool timers_are_dense(struct p *p);

bool timers_due(struct p *p, int64_t now);

/* Fires a batch of the P's due timers, and appends the tasks that this wakes. */
void timers_fire(struct p *p, int64_t now, struct task_list *woken);

/* If the timerfd has expired, fires every due timer of every P, and sets it again. */
void timers_fire_if_expired(int64_t now, struct task_list *woken);
