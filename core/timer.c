#include "core/timer.h"

#include "core/sched.h"
#include "core/wait.h"

/* Four children fill a cache line. */
enum { ARITY = 4, FIRST_CAPACITY = 4096, FIRED_AT_ONCE = 256 };

struct alarm timer_alarm = {.deadline = CEDE_FOREVER};

bool timers_grow(struct timer_heap *heap)
{
    unsigned capacity = heap->capacity ? heap->capacity * 2 : FIRST_CAPACITY;
    lock_acquire(&heap->lock);
    struct timer_entry *entries = os_remap(heap->entries, heap->capacity * sizeof *entries, capacity * sizeof *entries);
    if (entries) {
        heap->entries = entries;
        heap->capacity = capacity;
    }
    lock_release(&heap->lock);
    return entries;
}

static void place(struct timer_heap *heap, unsigned index, struct timer_entry entry)
{
    heap->entries[index] = entry;
    entry.timer->index = index;
}

/* Puts the entry into the hole at `index`, and moves it to where it belongs. */
static void settle(struct timer_heap *heap, unsigned index, struct timer_entry entry)
{
    struct timer_entry *entries = heap->entries;
    while (index && entries[(index - 1) / ARITY].deadline > entry.deadline) {
        place(heap, index, entries[(index - 1) / ARITY]);
        index = (index - 1) / ARITY;
    }
    for (unsigned count = PEEK(heap->count), first; (first = index * ARITY + 1) < count;) {
        unsigned least = first;
        for (unsigned child = first + 1; child < first + ARITY && child < count; child++)
            least = entries[child].deadline < entries[least].deadline ? child : least;
        if (entries[least].deadline >= entry.deadline) break;
        place(heap, index, entries[least]);
        index = least;
    }
    place(heap, index, entry);
    POKE(heap->earliest, entries[0].deadline);
}

static void take_out(struct timer_heap *heap, struct timer *timer)
{
    BUMP(heap->count, -1);
    unsigned last = PEEK(heap->count);
    if (timer->index != last) settle(heap, timer->index, heap->entries[last]);
    timer->index = TIMER_IDLE;
}

void timer_add(struct p *p, struct timer *timer, int64_t deadline)
{
    struct timer_heap *heap = &p->timers;
    timer->heap = p->id;
    lock_acquire(&heap->lock);
    BUMP(heap->count, 1);
    settle(heap, PEEK(heap->count) - 1, (struct timer_entry){deadline, timer});
    bool is_earliest = timer->index == 0;
    lock_release(&heap->lock);
    if (!is_earliest) return;
    atomic_thread_fence(memory_order_seq_cst); /* whoever clears the alarm sees this timer, or this sees it cleared */
    alarm_bring_forward(&timer_alarm, deadline);
}

void timer_remove(struct timer *timer)
{
    struct timer_heap *heap = &procs[timer->heap].timers;
    lock_acquire(&heap->lock);
    if (timer->index != TIMER_IDLE) take_out(heap, timer);
    lock_release(&heap->lock);
}

void timers_fire(struct timer_heap *heap, int64_t now, struct task_list *woken)
{
    lock_acquire(&heap->lock);
    for (int fired = 0; fired < FIRED_AT_ONCE && timers_due(heap, now); fired++) {
        struct task *task = CONTAINER_OF(heap->entries[0].timer, struct task, timer);
        take_out(heap, &task->timer);
        if (wait_claim(task->fiber->wait, -ETIMEDOUT)) list_push(woken, task);
    }
    lock_release(&heap->lock);
}

void timers_answer_alarm(int64_t now, struct task_list *woken)
{
    if (PEEK(timer_alarm.deadline) > now) return;
    alarm_clear(&timer_alarm);
    int64_t next = CEDE_FOREVER;
    FOR_EACH_P (p) {
        if (timers_due(&p->timers, now)) timers_fire(&p->timers, now, woken);
        if (PEEK(p->timers.count)) next = min64(next, PEEK(p->timers.earliest));
    }
    alarm_bring_forward(&timer_alarm, next);
}
