/* The read-write lock. Its state is a count of holders, a bit for a writer, and a bit for waiters in the lot.
 *
 * A reader counts itself first and looks afterwards; if it finds either bit, it leaves again as any holder does.
 * While there are waiters nobody takes the lock for themselves: whoever leaves last hands it to the first writer, or to
 * the readers in front of it. So nobody starves. */
#include "core/lot.h"

enum { WRITING = 1, HAS_WAITERS = 2, HOLDER = 4 };

/* What each kind of holder adds to the state. */
enum role { READER = HOLDER, WRITER = HOLDER | WRITING };

static _Atomic uint64_t *state_of(cede_rwlock *lock)
{
    return (_Atomic uint64_t *)&lock->state;
}

static bool admits(uint64_t state, enum role role)
{
    return role == WRITER ? !state : !(state & (WRITING | HAS_WAITERS));
}

/* ---- Leaving ---- */

/* Under the bucket's lock. A reader that is about to leave again can spoil this, and will then come here itself. */
static void admit_waiters(cede_rwlock *lock, struct lot_waiter *first, struct wake_batch *batch)
{
    uint64_t unheld = HAS_WAITERS, first_role = first->state, admitted = 0;
    if (!atomic_compare_exchange_strong(state_of(lock), &unheld, HAS_WAITERS + first_role)) return;
    while (first && admits(admitted, first->state)) {
        admitted += first->state;
        waiter_claim(&first->waiter, 0);
        wake_batch_add(batch, &first->wait);
        first = lot_remove(first);
    }
    atomic_fetch_add(state_of(lock), admitted - first_role - (first ? 0 : HAS_WAITERS));
}

/* Another may have done this meanwhile, so the lock may be touched only if a waiter shows that it still exists. */
static NOINLINE void hand_over(cede_rwlock *lock)
{
    struct task *self = runtime_enter(false);
    uintptr_t key = lot_key(lock, LOT_RWLOCK);
    struct wake_batch batch = {0};
    lock_acquire(&lot_bucket(key)->lock);
    struct lot_waiter *first = lot_first(key);
    if (first) admit_waiters(lock, first, &batch);
    lock_release(&lot_bucket(key)->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
}

static void take_away(cede_rwlock *lock, uint64_t part)
{
    if (atomic_fetch_sub(state_of(lock), part) - part == HAS_WAITERS) hand_over(lock);
}

/* For TSan, which must not see readers as ordered among themselves. */
static void *order_key(cede_rwlock *lock, enum role role)
{
    return role == WRITER ? &lock->state : &lock->reserved;
}

void cede_rwlock_unlock(cede_rwlock *lock)
{
    if (RACES_ARE_CHECKED) order_release(order_key(lock, PEEK(*state_of(lock)) & WRITING ? WRITER : READER));
    uint64_t before = atomic_fetch_sub(state_of(lock), HOLDER);
    if (UNLIKELY(before < HOLDER)) report_fatal("cede_rwlock_unlock: the lock is not held");
    if (UNLIKELY(before & WRITING))
        take_away(lock, WRITING);
    else if (UNLIKELY(before == HOLDER + HAS_WAITERS))
        hand_over(lock);
}

/* ---- Taking ---- */

static bool try_take(cede_rwlock *lock, enum role role)
{
    for (uint64_t state = PEEK(*state_of(lock)); admits(state, role);)
        if (atomic_compare_exchange_weak(state_of(lock), &state, state + role)) return true;
    return false;
}

/* Under the bucket's lock. */
static bool take_or_mark(cede_rwlock *lock, enum role role)
{
    uint64_t state = PEEK(*state_of(lock));
    while (!atomic_compare_exchange_weak(state_of(lock), &state,
                                         admits(state, role) ? state + role : state | HAS_WAITERS)) {
    }
    return admits(state, role);
}

static NOINLINE void wait_for(cede_rwlock *lock, enum role role)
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

ALWAYS_INLINE void follow_holders(cede_rwlock *lock, enum role role)
{
    if (!RACES_ARE_CHECKED) return;
    order_acquire(order_key(lock, WRITER));
    if (role == WRITER) order_acquire(order_key(lock, READER));
}

void cede_rwlock_rdlock(cede_rwlock *lock)
{
    runtime_checkpoint();
    if (UNLIKELY(!admits(atomic_fetch_add(state_of(lock), READER), READER))) {
        race_point();
        take_away(lock, READER);
        wait_for(lock, READER);
    }
    follow_holders(lock, READER);
}

void cede_rwlock_wrlock(cede_rwlock *lock)
{
    runtime_checkpoint();
    if (UNLIKELY(!try_take(lock, WRITER))) wait_for(lock, WRITER);
    follow_holders(lock, WRITER);
}

static int take_if_free(cede_rwlock *lock, enum role role)
{
    if (!try_take(lock, role)) return -EBUSY;
    follow_holders(lock, role);
    return 0;
}

int cede_rwlock_tryrdlock(cede_rwlock *lock)
{
    return take_if_free(lock, READER);
}

int cede_rwlock_trywrlock(cede_rwlock *lock)
{
    return take_if_free(lock, WRITER);
}
