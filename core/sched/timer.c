#include "core/sched/timer.h"

#include "core/sched/sched.h"
#include "core/sched/wait.h"

/* Four children fill a cache line, if the root lies at the end of one. */
enum { ARITY = 4, BEFORE_ROOT = ARITY - 1 };
enum { FIRST_CAPACITY = 4096, FIRED_AT_ONCE = 128, DENSE_COUNT = 256 };

/* When timers come thick and fast, waking for each would cost more than running them; they gather for this long. */
#define GATHERING (200 * CEDE_US)

struct timerfd timers_timerfd = {.deadline = CEDE_FOREVER};

static void lock_heap(struct timer_heap *heap)
{
    lock_acquire(&heap->lock, heap->holds_calls ? RANK_CALL_TIMERS : RANK_TASK_TIMERS);
}

static bool grow(struct timer_heap *heap)
{
    unsigned capacity = heap->capacity ? heap->capacity * 2 : FIRST_CAPACITY;
    struct timer_entry *mapping = heap->entries ? heap->entries - BEFORE_ROOT : NULL;
    mapping =
        os_remap(mapping, (BEFORE_ROOT + heap->capacity) * sizeof *mapping, (BEFORE_ROOT + capacity) * sizeof *mapping);
    if (!mapping) return false;
    heap->entries = mapping + BEFORE_ROOT;
    heap->capacity = capacity;
    return true;
}

bool timers_grow(struct timer_heap *heap)
{
    lock_heap(heap);
    bool grown = grow(heap);
    lock_release(&heap->lock);
    return grown;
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
    for (unsigned count = load_relaxed(heap->count), first; (first = index * ARITY + 1) < count;) {
        unsigned least = first;
        for (unsigned child = first + 1; child < first + ARITY && child < count; child++)
            least = entries[child].deadline < entries[least].deadline ? child : least;
        if (entries[least].deadline >= entry.deadline) break;
        place(heap, index, entries[least]);
        index = least;
    }
    place(heap, index, entry);
    store_relaxed(heap->earliest, entries[0].deadline);
}

static void take_out(struct timer_heap *heap, struct timer *timer)
{
    add_relaxed(heap->count, -1);
    unsigned last = load_relaxed(heap->count);
    if (timer->index != last) settle(heap, timer->index, heap->entries[last]);
    timer->index = TIMER_IDLE;
}

static void put_in(struct timer_heap *heap, struct timer *timer, int64_t deadline)
{
    add_relaxed(heap->count, 1);
    settle(heap, load_relaxed(heap->count) - 1, (struct timer_entry){deadline, timer});
}

/* Called with the heap's lock, which it drops. */
static void add_and_unlock(struct timer_heap *heap, struct timer *timer, int64_t deadline)
{
    put_in(heap, timer, deadline);
    bool is_earliest = timer->index == 0;
    lock_release(&heap->lock);
    race_point();
    if (!is_earliest) return;
    atomic_thread_fence(memory_order_seq_cst); /* whoever clears the timerfd sees this timer, or this sees it cleared */
    timerfd_bring_forward(&timers_timerfd, deadline);
}

void timer_add(struct p *p, struct timer *timer, int64_t deadline)
{
    timer->heap = p->id;
    lock_heap(&p->timers);
    add_and_unlock(&p->timers, timer, deadline);
}

void timer_remove(struct timer *timer)
{
    struct timer_heap *heap = &procs[timer->heap].timers;
    lock_heap(heap);
    if (timer->index != TIMER_IDLE) take_out(heap, timer);
    lock_release(&heap->lock);
}

void call_timer_init(struct call_timer *timer, struct task *self)
{
    timer->timer = (struct timer){TIMER_IDLE, self ? task_p(self)->id : 0};
}

bool call_timer_set(struct call_timer *timer, int64_t deadline)
{
    struct timer_heap *heap = &procs[timer->timer.heap].call_timers;
    lock_heap(heap);
    if (timer->timer.index != TIMER_IDLE) take_out(heap, &timer->timer);
    if (deadline == CEDE_FOREVER || (load_relaxed(heap->count) == heap->capacity && !grow(heap))) {
        lock_release(&heap->lock);
        return deadline == CEDE_FOREVER;
    }
    add_and_unlock(heap, &timer->timer, max64(deadline, 1)); /* 0 would switch the timerfd off */
    return true;
}

static int64_t earliest(struct timer_heap *heap)
{
    return load_acquire(heap->count) ? load_relaxed(heap->earliest) : CEDE_FOREVER;
}

static int64_t earliest_of(struct p *p)
{
    return min64(earliest(&p->timers), earliest(&p->call_timers));
}

bool timers_pending(struct p *p)
{
    return earliest_of(p) != CEDE_FOREVER;
}

bool timers_due(struct p *p, int64_t now)
{
    return earliest_of(p) <= now;
}

static void fire_calls(struct timer_heap *heap, int64_t now, struct wake_batch *batch)
{
    for (int fired = 0; fired < FIRED_AT_ONCE && earliest(heap) <= now; fired++) {
        struct timer_entry due = heap->entries[0];
        struct call_timer *timer = CONTAINER_OF(due.timer, struct call_timer, timer);
        int64_t next = timer->fire(timer, due.deadline, now, batch);
        if (next == CEDE_FOREVER)
            take_out(heap, due.timer);
        else
            settle(heap, 0, (struct timer_entry){next, due.timer});
    }
}

static struct task *task_of(struct timer_entry entry)
{
    return CONTAINER_OF(entry.timer, struct task, timer);
}

/* Each stack has long since left the caches and the TLB. Going over the batch twice lets those misses overlap. */
static void fire_waits(struct timer_heap *heap, int64_t now, struct wake_batch *batch)
{
    struct timer_entry due[FIRED_AT_ONCE];
    int count = 0;
    for (; count < FIRED_AT_ONCE && earliest(heap) <= now; count++) {
        due[count] = heap->entries[0];
        take_out(heap, due[count].timer);
        __builtin_prefetch(task_of(due[count])->fiber, 1);
    }
    for (int i = 0; i < count; i++) {
        struct wait *wait = task_of(due[i])->fiber->wait;
        if (!wait_claim(wait, -ETIMEDOUT)) continue;
        wait_sample(wait, 1, due[i].deadline);
        task_set_state(wait->task, TASK_RUNNABLE);
        list_push(&batch->tasks, wait->task);
    }
}

static void fire_heap(struct timer_heap *heap, void (*fire)(struct timer_heap *, int64_t, struct wake_batch *),
                      int64_t now, struct wake_batch *batch)
{
    if (earliest(heap) > now) return;
    lock_heap(heap);
    fire(heap, now, batch);
    lock_release(&heap->lock);
}

static bool is_dense(struct timer_heap *heap)
{
    /* Near the root lie timers that come soon after it. Many long deadlines behind a short one are not dense. */
    if (load_relaxed(heap->count) < DENSE_COUNT) return false;
    lock_heap(heap);
    int close = 0;
    for (unsigned i = 1; i <= ARITY && i < load_relaxed(heap->count); i++)
        close += heap->entries[i].deadline - heap->entries[0].deadline < GATHERING;
    lock_release(&heap->lock);
    return close > 1;
}

bool timers_are_dense(struct p *p)
{
    return is_dense(&p->timers) || is_dense(&p->call_timers);
}

void timers_fire(struct p *p, int64_t now, struct task_list *woken)
{
    struct wake_batch batch = {0};
    fire_heap(&p->timers, fire_waits, now, &batch);
    fire_heap(&p->call_timers, fire_calls, now, &batch);
    wake_batch_collect(&batch, woken);
}

void timers_fire_if_expired(int64_t now, struct task_list *woken)
{
    if (load_relaxed(timers_timerfd.deadline) > now) return;
    timerfd_clear(&timers_timerfd);
    int64_t next = CEDE_FOREVER;
    FOR_EACH_P (p) {
        while (timers_due(p, now)) timers_fire(p, now, woken);
        next = min64(next, timers_are_dense(p) ? max64(earliest_of(p), now + GATHERING) : earliest_of(p));
    }
    timerfd_bring_forward(&timers_timerfd, next);
}
