/* The task lock. Its word is 1 while held, and says nothing of waiters: taking it is one compare-and-swap, and
 * releasing it a plain store, after which it may already have been freed.
 *
 * Waiters queue in the parking lot. The first one arms the mutex's slot, issues the heavy fence and tries again; the
 * releaser stores, issues the light fence and looks at the slot. So either the waiter gets the lock or it is woken. A
 * woken waiter stays first in the queue and the slot is disarmed meanwhile, so one is on its way at a time and a busy
 * holder is not slowed by the rest. mutex.pml checks this. */
#include "core/sync/mutex.h"

#include "core/sched/lock_waiters.h"
#include "core/sync/parking_lot.h"

#define PASSED_OVER_MAX CEDE_MS

enum { WOKEN_TO_TRY, WOKEN_AS_OWNER };
enum { FIRST_PAUSES = 64, LAST_PAUSES = 256 };

/* A heavy fence interrupts every core, where a real fence costs its caller a few nanoseconds. So a thread takes a mark
 * off only after this many unlocks for each P that found a mark and no waiter, since it last had to wait. */
enum { VAIN_UNLOCKS_PER_P = 1 << 15 };

/* A slot that stays nonzero sends every unlock here, to a real fence, so that a waiter needs no heavy one. It is kept
 * so while its mutexes are in demand; and for good where the light fence is a real one, which inline code does not
 * issue. */
enum { ARMED_WAITERS = (1 << 29) - 1, ARMED_FOR_NOW = 1 << 29, ARMED_FOR_GOOD = 1 << 30 };

enum { WAITER_PARKED, WAITER_STARVING, WAITER_ON_ITS_WAY };

static atomic_uint *word(cede_mutex *mutex)
{
    return (atomic_uint *)&mutex->state;
}

/* How many mutexes with this hash have a waiter that the next unlock must wake, and the two marks. */
uint32_t cede_internal_armed[1024];

/* Only a hint, so a stale M does no harm. A task's is in its M, since checkthreadstate watches the thread-locals. */
static atomic_uint *vain_unlocks(void)
{
    static _Thread_local atomic_uint of_plain_thread __attribute__((tls_model("initial-exec")));
    struct task *self = task_current();
    return self ? &self->m->vain_unlocks : &of_plain_thread;
}

static atomic_uint *armed(cede_mutex *mutex)
{
    return (atomic_uint *)&cede_internal_armed[cede_internal_slot(mutex)];
}

/* Returns the slot as it was. */
static unsigned arm(cede_mutex *mutex, int change)
{
    return atomic_fetch_add(armed(mutex), change);
}

static bool try_take(cede_mutex *mutex)
{
    unsigned free = 0;
    if (!atomic_compare_exchange_strong_explicit(word(mutex), &free, 1, memory_order_acquire, memory_order_relaxed))
        return false;
    cede_internal_note_locker(mutex);
    return true;
}

/* Worth it only if the holder may be running, and the P has nothing better to do. */
static bool spin_for(cede_mutex *mutex, struct task *self)
{
    if (self && (p_count_wanted() - p_count(P_IDLE) < 2 || runq_length(&task_p(self)->runq))) return false;
    /* Long pauses let the holder do a run of work while the cache line is its own. */
    for (int pauses = FIRST_PAUSES; pauses <= LAST_PAUSES; pauses += FIRST_PAUSES) {
        for (int i = 0; i < pauses; i++) cpu_relax();
        if (!load_relaxed(*word(mutex)) && try_take(mutex)) return true;
    }
    return false;
}

/* Takes the first waiter, which now holds the mutex, out of a disarmed queue. The next needs no fence to arm: the
 * release that it waits for comes after this. */
static void leave_queue(cede_mutex *mutex, struct parking_waiter *first)
{
    if (parking_remove(first)) arm(mutex, 1);
}

static void fence_against_unlocks(void)
{
    static atomic_bool all_are_armed;
    os_fence_heavy();
    if (LIKELY(!os_fence_is_symmetric) || load_acquire(all_are_armed)) return;
    for (size_t i = 0; i < sizeof cede_internal_armed / sizeof *cede_internal_armed; i++)
        __atomic_fetch_or(&cede_internal_armed[i], ARMED_FOR_GOOD, __ATOMIC_SEQ_CST);
    thread_pause(CEDE_MS); /* for the store of an unlock that has just passed */
    store_release(all_are_armed, true);
}

/* For the first waiter, with the bucket locked and the slot disarmed. If it fails, the slot is armed. */
static bool take_or_arm(cede_mutex *mutex)
{
    if (try_take(mutex)) return true;
    if (!(arm(mutex, 1) & ARMED_FOR_NOW)) {
        fence_against_unlocks();
        atomic_fetch_or(armed(mutex), ARMED_FOR_NOW);
    }
    store_relaxed(*vain_unlocks(), 0);
    atomic_thread_fence(memory_order_seq_cst);
    if (!try_take(mutex)) return false;
    arm(mutex, -1);
    return true;
}

struct mutex_waiter {
    struct parking_waiter parked;
    struct task *task; /* null for a plain thread */
    struct lock_waiter for_sysmon;
};

static struct task *task_of(struct waiter *waiter)
{
    return CONTAINER_OF(waiter, struct mutex_waiter, parked.waiter)->task;
}

/* With the bucket locked. Of waiters in a row that are in one share, the first speaks for all. */
static bool needs_help_of_sysmon(struct mutex_waiter *waiter, bool is_first)
{
    if (!waiter->task || !shares_are_used(&sched.shares)) return false;
    struct task *before = is_first ? NULL : task_of(waiter->parked.waiter.previous);
    return !before || task_share(before) != task_share(waiter->task);
}

static void wait_with(struct mutex_waiter *records, cede_mutex *mutex, struct task *self)
{
    struct parking_waiter *waiter = &records->parked;
    records->task = self;
    uintptr_t key = parking_key(mutex, PARKING_MUTEX);
    struct parking_bucket *bucket = parking_bucket(key);
    int64_t since = os_now();
    lock_acquire(&bucket->lock, RANK_OBJECT);
    bool is_first = !parking_first(key);
    parking_push(key, waiter);
    while (!is_first || !take_or_arm(mutex)) {
        bool needs_help = needs_help_of_sysmon(records, is_first);
        wait_init(&waiter->wait, self, WAIT_MUTEX, mutex, CEDE_FOREVER);
        lock_release(&bucket->lock);
        if (UNLIKELY(needs_help)) lock_waiter_add(&records->for_sysmon, self, mutex);
        int result = wait_park(&waiter->wait, self);
        if (UNLIKELY(needs_help)) lock_waiter_remove(&records->for_sysmon);
        if (result == WOKEN_AS_OWNER) return;
        bool starving = os_now() - since > PASSED_OVER_MAX;
        lock_acquire(&bucket->lock, RANK_OBJECT);
        waiter->state = starving ? WAITER_STARVING : WAITER_PARKED;
        is_first = true;
    }
    leave_queue(mutex, waiter);
    lock_release(&bucket->lock);
}

static void wait_for(cede_mutex *mutex, struct task *self)
{
    struct mutex_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_with(waiter, mutex, self);
    records_release(waiter, &on_stack, sizeof on_stack);
}

static NOINLINE void lock_contended(cede_mutex *mutex)
{
    struct task *self = runtime_enter(true);
    if (!spin_for(mutex, self)) wait_for(mutex, self);
    runtime_leave(self);
}

void(cede_mutex_lock)(cede_mutex *mutex)
{
    STOP_POINT();
    runtime_checkpoint();
    if (UNLIKELY(!try_take(mutex))) lock_contended(mutex);
    order_acquire(word(mutex)); /* the key that TSan gives the atomics of the inline paths */
}

/* The mutex may be touched only if it has a waiter, which shows that it still exists. */
static NOINLINE void wake_first(cede_mutex *mutex, struct task *self)
{
    uintptr_t key = parking_key(mutex, PARKING_MUTEX);
    struct parking_bucket *bucket = parking_bucket(key);
    struct wait *wait = NULL;
    lock_acquire(&bucket->lock, RANK_OBJECT);
    struct parking_waiter *first = parking_first(key);
    if (first && first->state != WAITER_ON_ITS_WAY) {
        arm(mutex, -1);
        bool handed_over = first->state == WAITER_STARVING && try_take(mutex);
        first->state = WAITER_ON_ITS_WAY;
        wait = &first->wait;
        struct task *woken = task_of(&first->waiter);
        __atomic_store_n(handed_over ? &mutex->locker : &mutex->woken, woken ? task_stack_key(woken) : 0,
                         __ATOMIC_RELAXED);
        if (handed_over) leave_queue(mutex, first);
        wait_claim(wait, handed_over ? WOKEN_AS_OWNER : WOKEN_TO_TRY);
    }
    lock_release(&bucket->lock);
    if (wait) wait_wake(wait, self);
}

static void note_vain_unlock(cede_mutex *mutex)
{
    atomic_uint *count = vain_unlocks();
    unsigned vain = load_relaxed(*count) + 1;
    bool is_enough = vain % VAIN_UNLOCKS_PER_P == 0 && (int)(vain / VAIN_UNLOCKS_PER_P) >= p_count_wanted();
    store_relaxed(*count, is_enough ? 0 : vain);
    if (is_enough) atomic_fetch_and(armed(mutex), ~ARMED_FOR_NOW);
}

static bool has_waiter_to_wake(cede_mutex *mutex)
{
    fence_light();
    if (LIKELY(!load_relaxed(*armed(mutex)))) return false;
    atomic_thread_fence(memory_order_seq_cst);
    unsigned slot = load_relaxed(*armed(mutex));
    if (slot & ARMED_WAITERS) return true;
    if (slot & ARMED_FOR_NOW) note_vain_unlock(mutex);
    return false;
}

static void release(cede_mutex *mutex, const char *call)
{
    if (UNLIKELY(!load_relaxed(*word(mutex)))) report_fatal("%s: the mutex is not locked", call);
    order_release(word(mutex));
    store_release(*word(mutex), 0);
}

void mutex_unlock_inside(cede_mutex *mutex, struct task *self, const char *call)
{
    release(mutex, call);
    if (has_waiter_to_wake(mutex)) wake_first(mutex, self);
}

void cede_internal_mutex_wake(cede_mutex *mutex)
{
    if (!has_waiter_to_wake(mutex)) return;
    struct task *self = runtime_enter(false);
    wake_first(mutex, self);
    runtime_leave(self);
}

void(cede_mutex_unlock)(cede_mutex *mutex)
{
    release(mutex, "cede_mutex_unlock");
    cede_internal_mutex_wake(mutex);
}

int cede_mutex_trylock(cede_mutex *mutex)
{
    if (!try_take(mutex)) return -EBUSY;
    order_acquire(word(mutex));
    return 0;
}

int(cede_once_do)(cede_once *once, cede_fn *fn, void *arg)
{
    if (!once || !fn) return -EINVAL;
    _Atomic uint64_t *done = (_Atomic uint64_t *)&once->state;
    if (LIKELY(load_acquire(*done))) {
        order_acquire(done);
        return 0;
    }
    (cede_mutex_lock)(&once->lock); /* TSan would not see the inline paths here */
    if (!load_relaxed(*done)) {
        fn(arg);
        order_release(done);
    }
    store_release(*done, true);
    (cede_mutex_unlock)(&once->lock);
    return 0;
}
