/* Semaphores. The state is the count of free permits, or HAS_WAITERS alone while the parking lot holds waiters; it
 * enters and leaves that value under the bucket's lock. A permit goes straight to the first waiter whose wait can be
 * claimed, so a deadline or a cancellation that wins the claim has taken none. */
#include "core/sync/chan.h"
#include "core/sync/parking_lot.h"

#define HAS_WAITERS UINT64_MAX
#define PERMITS_MAX ((uint64_t)INT64_MAX)

static _Atomic uint64_t *state_of(cede_sem *sem)
{
    return (_Atomic uint64_t *)&sem->state;
}

static bool try_take(cede_sem *sem)
{
    for (uint64_t state = load_relaxed(*state_of(sem)); state && state != HAS_WAITERS;)
        if (atomic_compare_exchange_weak(state_of(sem), &state, state - 1)) return true;
    return false;
}

/* False if there are waiters. */
static bool try_add(cede_sem *sem, unsigned n)
{
    for (uint64_t state = load_relaxed(*state_of(sem)); state != HAS_WAITERS;)
        if (atomic_compare_exchange_weak(state_of(sem), &state, state + n < PERMITS_MAX ? state + n : PERMITS_MAX))
            return true;
    return false;
}

/* Under the bucket's lock. True if it took a permit, and false if it marked that there are waiters. */
static bool take_or_mark(cede_sem *sem)
{
    while (!try_take(sem)) {
        uint64_t state = 0;
        if (atomic_compare_exchange_strong(state_of(sem), &state, HAS_WAITERS) || state == HAS_WAITERS) return false;
    }
    return true;
}

static int wait_for_permit(cede_sem *sem, struct task *self, int64_t deadline)
{
    uintptr_t key = parking_key(sem, PARKING_SEMAPHORE);
    struct lock *lock = &parking_bucket(key)->lock;
    lock_acquire(lock, RANK_OBJECT);
    if (take_or_mark(sem)) {
        lock_release(lock);
        return 0;
    }
    struct parking_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_SEMAPHORE, sem, deadline);
    parking_push(key, waiter);
    lock_release(lock);
    int result = wait_park(&waiter->wait, self);
    if (result) {
        lock_acquire(lock, RANK_OBJECT);
        if (waiter->waiter.next && !parking_remove(waiter)) store_relaxed(*state_of(sem), 0);
        lock_release(lock);
    }
    records_release(waiter, &on_stack, sizeof on_stack);
    return result;
}

static int acquire(cede_sem *sem, struct task *self, int64_t deadline)
{
    if (is_canceled(self, deadline)) return -ECANCELED;
    if (try_take(sem)) return 0;
    return deadline_has_passed(deadline) ? -ETIMEDOUT : wait_for_permit(sem, self, deadline);
}

int cede_sem_acquire(cede_sem *sem, int64_t deadline)
{
    STOP_POINT();
    if (!sem) return -EINVAL;
    struct task *self = runtime_enter_until(deadline);
    int result = acquire(sem, self, deadline);
    runtime_leave(self);
    if (!result) order_acquire(sem);
    return result;
}

static NOINLINE void hand_over(cede_sem *sem, unsigned n)
{
    uintptr_t key = parking_key(sem, PARKING_SEMAPHORE);
    struct task *self = runtime_enter(false);
    struct wait *only = NULL;
    struct wake_batch batch = {0};
    lock_acquire(&parking_bucket(key)->lock, RANK_OBJECT);
    if (!try_add(sem, n)) {
        bool wakes_one = n == 1; /* which needs no batch, and so no reading of the clock */
        struct parking_waiter *first = parking_first(key);
        while (first && n) {
            struct waiter *waiter = &first->waiter;
            first = parking_remove(first);
            if (!waiter_claim(waiter, 0)) continue;
            n--;
            if (wakes_one)
                only = waiter->wait;
            else
                wake_batch_add(&batch, waiter->wait);
        }
        if (!first) store_release(*state_of(sem), n);
    }
    lock_release(&parking_bucket(key)->lock);
    if (only)
        wait_wake(only, self);
    else
        wait_wake_all(&batch, self);
    runtime_leave(self);
}

void cede_sem_release(cede_sem *sem, unsigned n)
{
    if (!sem) report_fatal("cede_sem_release: the semaphore is null");
    order_release(sem);
    if (!try_add(sem, n)) hand_over(sem, n);
}

uint64_t cede_sem_value(const cede_sem *sem)
{
    uint64_t state = sem ? load_racy(sem->state) : 0;
    return state == HAS_WAITERS ? 0 : state;
}
