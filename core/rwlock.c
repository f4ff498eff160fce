/* The read-write lock. Its state is a count of readers, a writer bit and a bit for waiters in the lot.
 *
 * While there are waiters nobody takes the lock for themselves: the last holder hands it to the first writer, or to
 * the readers in front of it. So nobody starves, and that holder is alone in changing the state. */
#include "core/lot.h"

enum { WRITER = 1, HAS_WAITERS = 2, READER = 4 };

static _Atomic uint64_t *state_of(cede_rwlock *lock)
{
    return (_Atomic uint64_t *)&lock->state;
}

static bool admits(uint64_t state, uint64_t role)
{
    return role == WRITER ? !state : !(state & (WRITER | HAS_WAITERS));
}

static bool try_take(cede_rwlock *lock, uint64_t role)
{
    for (uint64_t state = PEEK(*state_of(lock)); admits(state, role);)
        if (atomic_compare_exchange_weak(state_of(lock), &state, state + role)) return true;
    return false;
}

/* Under the bucket's lock. */
static bool take_or_mark(cede_rwlock *lock, uint64_t role)
{
    uint64_t state = PEEK(*state_of(lock));
    while (!atomic_compare_exchange_weak(state_of(lock), &state,
                                         admits(state, role) ? state + role : state | HAS_WAITERS)) {
    }
    return admits(state, role);
}

static NOINLINE void wait_for(cede_rwlock *lock, uint64_t role)
{
    struct task *self = runtime_enter(true);
    uintptr_t key = lot_key(lock, LOT_RWLOCK);
    struct lot_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_RWLOCK, lock, CEDE_FOREVER);
    lock_acquire(&lot_bucket(key)->lock);
    bool taken = take_or_mark(lock, role);
    if (!taken) lot_push(key, waiter);
    waiter->state = (uint8_t)role;
    lock_release(&lot_bucket(key)->lock);
    if (!taken) wait_park(&waiter->wait, self);
    records_release(waiter, &on_stack, sizeof on_stack);
    runtime_leave(self);
}

/* For TSan, which must not see readers as ordered among themselves. */
static void *order_key(cede_rwlock *lock, uint64_t role)
{
    return role == WRITER ? &lock->state : &lock->reserved;
}

ALWAYS_INLINE void follow_holders(cede_rwlock *lock, uint64_t role)
{
    if (!RACES_ARE_CHECKED) return;
    order_acquire(order_key(lock, WRITER));
    if (role == WRITER) order_acquire(order_key(lock, READER));
}

ALWAYS_INLINE int take_if_free(cede_rwlock *lock, uint64_t role)
{
    if (!try_take(lock, role)) return -EBUSY;
    follow_holders(lock, role);
    return 0;
}

ALWAYS_INLINE void take(cede_rwlock *lock, uint64_t role)
{
    runtime_checkpoint();
    if (UNLIKELY(!try_take(lock, role))) wait_for(lock, role);
    follow_holders(lock, role);
}

void cede_rwlock_rdlock(cede_rwlock *lock)
{
    take(lock, READER);
}

void cede_rwlock_wrlock(cede_rwlock *lock)
{
    take(lock, WRITER);
}

int cede_rwlock_tryrdlock(cede_rwlock *lock)
{
    return take_if_free(lock, READER);
}

int cede_rwlock_trywrlock(cede_rwlock *lock)
{
    return take_if_free(lock, WRITER);
}

static NOINLINE void hand_over(cede_rwlock *lock)
{
    struct task *self = runtime_enter(false);
    uintptr_t key = lot_key(lock, LOT_RWLOCK);
    struct wake_batch batch = {0};
    uint64_t state = 0;
    lock_acquire(&lot_bucket(key)->lock);
    struct lot_waiter *first = lot_first(key);
    while (first && admits(state, first->state)) {
        state += first->state;
        waiter_claim(&first->waiter, 0);
        wake_batch_add(&batch, &first->wait);
        first = lot_remove(first);
    }
    atomic_exchange(state_of(lock),
                    first ? state | HAS_WAITERS : state); /* which also acquires the other readers' work */
    lock_release(&lot_bucket(key)->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
}

void cede_rwlock_unlock(cede_rwlock *lock)
{
    uint64_t state = PEEK(*state_of(lock)), next;
    order_release(order_key(lock, state & WRITER ? WRITER : READER));
    do {
        if (UNLIKELY(!(state & ~(uint64_t)HAS_WAITERS))) report_fatal("cede_rwlock_unlock: the lock is not held");
        next = state - (state & WRITER ? WRITER : READER);
        if (UNLIKELY(next == HAS_WAITERS)) {
            hand_over(lock);
            return;
        }
    } while (!atomic_compare_exchange_weak(state_of(lock), &state, next));
}
