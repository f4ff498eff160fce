/* Deadlines of parked tasks, in a heap per P. Only the P adds to its heap; any thread may fire or remove. */
#pragma once

#include "core/alarm.h"
#include "core/task_list.h"

#define TIMER_IDLE UINT32_MAX

struct timer_entry {
    int64_t deadline;
    struct timer *timer;
};

struct timer_heap {
    struct lock lock;
    atomic_uint count;
    unsigned capacity;
    struct timer_entry *entries;
    _Atomic int64_t earliest; /* meaningful while count > 0 */
};

/* Rings no later than the earliest deadline of any heap. */
extern struct alarm timer_alarm;

bool timers_grow(struct timer_heap *heap);

/* Makes room for one more timer. False when out of memory. */
static inline bool timers_reserve(struct timer_heap *heap)
{
    return LIKELY(PEEK(heap->count) < heap->capacity) || timers_grow(heap);
}

static inline bool timers_due(struct timer_heap *heap, int64_t now)
{
    return PEEK(heap->count) && PEEK(heap->earliest) <= now;
}

void timer_add(struct p *p, struct timer *timer, int64_t deadline);

/* Afterwards the timer is neither in a heap nor firing. */
void timer_remove(struct timer *timer);

/* Fires a batch of the heap's due timers, and appends the tasks that this wakes. */
void timers_fire(struct timer_heap *heap, int64_t now, struct task_list *woken);

/* If the alarm has rung, does the same for every heap and sets the alarm again. */
void timers_answer_alarm(int64_t now, struct task_list *woken);
