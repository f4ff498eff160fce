/* The task lock. Its word is 1 while held, and says nothing of waiters: taking it is one compare-and-swap, and
 * releasing it a plain store, after which it may already have been freed.
 *
 * Waiters queue in the lot. The first one arms the bucket, issues the heavy fence and tries again; the releaser
 * stores, issues the light fence and looks at the bucket. So either the waiter gets the lock or it is woken. A woken
 * waiter stays first in the queue and the bucket is disarmed meanwhile, so one is on its way at a time and a busy
 * holder is not slowed by the rest. */
#include "core/mutex.h"

#include "core/lot.h"

#define PASSED_OVER_AT_MOST CEDE_MS

enum { WOKEN_TO_TRY, WOKEN_AS_OWNER };
enum { SPINS = 4, PAUSES_PER_SPIN = 16 };

struct mutex_waiter {
    struct lot_waiter place;
    bool on_its_way;
    bool starving;
};

static atomic_uint *word(cede_mutex *mutex)
{
    return (atomic_uint *)&mutex->state;
}

static bool try_take(cede_mutex *mutex)
{
    unsigned free = 0;
    return atomic_compare_exchange_strong_explicit(word(mutex), &free, 1, memory_order_acquire, memory_order_relaxed);
}

/* Worth it only if the holder may be running, and the P has nothing better to do. */
static bool spin_for(cede_mutex *mutex, struct task *self)
{
    if (self && (PEEK(sched.proc_count) - PEEK(sched.idle_count) < 2 || runq_length(&task_p(self)->runq))) return false;
    for (int spin = 0; spin < SPINS; spin++) {
        for (int i = 0; i < PAUSES_PER_SPIN; i++) cpu_relax();
        if (!PEEK(*word(mutex)) && try_take(mutex)) return true;
    }
    return false;
}

/* Takes the first waiter, which now holds the mutex, out of a disarmed queue. The next needs no fence to arm: the
 * release that it waits for comes after this. */
static void leave_queue(struct lot_bucket *bucket, struct mutex_waiter *first)
{
    if (lot_remove(&first->place)) BUMP(bucket->armed, 1);
}

/* For the first waiter, with the bucket locked and disarmed. If it fails to take the mutex, the bucket is armed. */
static bool take_or_arm(cede_mutex *mutex, struct lot_bucket *bucket)
{
    if (try_take(mutex)) return true;
    BUMP(bucket->armed, 1);
    os_fence_heavy();
    if (!try_take(mutex)) return false;
    BUMP(bucket->armed, -1);
    return true;
}

static void wait_for(cede_mutex *mutex, struct task *self)
{
    uintptr_t key = lot_key(mutex, LOT_MUTEX);
    struct lot_bucket *bucket = lot_bucket(key);
    struct mutex_waiter waiter = {0};
    struct wait wait;
    int64_t since = os_now();
    lock_acquire(&bucket->lock);
    bool is_first = !lot_first(key);
    lot_push(key, &waiter.place, &wait);
    while (!is_first || !take_or_arm(mutex, bucket)) {
        wait_init(&wait, self, WAIT_MUTEX, mutex, CEDE_FOREVER);
        lock_release(&bucket->lock);
        if (wait_park(&wait, self) == WOKEN_AS_OWNER) return;
        bool starving = os_now() - since > PASSED_OVER_AT_MOST;
        lock_acquire(&bucket->lock);
        waiter.on_its_way = false;
        waiter.starving = starving;
        is_first = true;
    }
    leave_queue(bucket, &waiter);
    lock_release(&bucket->lock);
}

static NOINLINE void lock_contended(cede_mutex *mutex)
{
    struct task *self = runtime_enter(true);
    if (!spin_for(mutex, self)) wait_for(mutex, self);
    runtime_leave(self);
}

void cede_mutex_lock(cede_mutex *mutex)
{
    runtime_checkpoint();
    if (UNLIKELY(!try_take(mutex))) lock_contended(mutex);
}

/* The mutex may be touched only if it has a waiter, which shows that it still exists. */
static NOINLINE void wake_first(cede_mutex *mutex, struct task *self)
{
    uintptr_t key = lot_key(mutex, LOT_MUTEX);
    struct lot_bucket *bucket = lot_bucket(key);
    struct wait *wait = NULL;
    lock_acquire(&bucket->lock);
    struct mutex_waiter *first = (struct mutex_waiter *)lot_first(key);
    if (first && !first->on_its_way) {
        BUMP(bucket->armed, -1);
        first->on_its_way = true;
        wait = first->place.waiter.wait;
        bool handed_over = first->starving && try_take(mutex);
        if (handed_over) leave_queue(bucket, first);
        wait_claim(wait, handed_over ? WOKEN_AS_OWNER : WOKEN_TO_TRY);
    }
    lock_release(&bucket->lock);
    if (wait) wait_wake(wait, self);
}

/* Says whether there may be a waiter to wake. */
ALWAYS_INLINE bool release(cede_mutex *mutex, const char *call)
{
    if (UNLIKELY(!PEEK(*word(mutex)))) report_fatal("%s: the mutex is not locked", call);
    STORE_RELEASE(*word(mutex), 0);
    fence_light();
    return PEEK(lot_bucket(lot_key(mutex, LOT_MUTEX))->armed);
}

void mutex_unlock_inside(cede_mutex *mutex, struct task *self, const char *call)
{
    if (release(mutex, call)) wake_first(mutex, self);
}

static NOINLINE void enter_and_wake_first(cede_mutex *mutex)
{
    struct task *self = runtime_enter(false);
    wake_first(mutex, self);
    runtime_leave(self);
}

void cede_mutex_unlock(cede_mutex *mutex)
{
    if (UNLIKELY(release(mutex, __func__))) enter_and_wake_first(mutex);
}

int cede_mutex_trylock(cede_mutex *mutex)
{
    return try_take(mutex) ? 0 : -EBUSY;
}

int cede_once_do(cede_once *once, cede_fn *fn, void *arg)
{
    if (!once || !fn) return -EINVAL;
    _Atomic uint64_t *done = (_Atomic uint64_t *)&once->state;
    if (LIKELY(LOAD_ACQUIRE(*done))) return 0;
    cede_mutex_lock(&once->lock);
    if (!PEEK(*done)) fn(arg);
    STORE_RELEASE(*done, true);
    cede_mutex_unlock(&once->lock);
    return 0;
}
