/* The read-write lock. Its state is a count of holders, and three bits: a writer holds it; there are waiters in the
 * parking lot; it is reader-biased.
 *
 * A reader counts itself first and looks afterwards; if it finds a writer or waiters, it leaves again as any holder
 * does. While there are waiters nobody takes the lock for themselves: whoever leaves last hands it to the first writer,
 * or to the readers in front of it. So nobody starves.
 *
 * A lock that readers on several Ps fight over becomes reader-biased, when it is free or is handed to readers. They
 * then count themselves in their P's slot, and the bias count in the state stands for them all, until somebody revokes
 * the bias. A reader adds to its slot and then reads the bit; the revoker clears the bit and then reads the slots. So
 * either the reader is counted, or it backs out. Counts are alike, and a reader may leave with another's; but none
 * falls below zero, so a lock that is free has left nothing in any slot. A biased lock has no writer and no waiters. */
#include "core/sync/parking_lot.h"
#include "core/sync/read_slots.h"

enum { WRITING = 1, HAS_WAITERS = 2, READER_BIASED = 4, HOLDER = CEDE_INTERNAL_ONE_READER };

#define BIAS_COUNT (UINT64_C(1) << 62)

/* A lock's heat rises when readers meet, and falls by one when a reader is alone. Revoking visits every P, so the more
 * there are, the hotter it must be to be biased. */
enum { HEAT_OF_MEETING = 4, HEAT_PER_P = 4 };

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

static _Atomic uint64_t *heat_of(cede_rwlock *lock)
{
    return (_Atomic uint64_t *)&lock->heat;
}

/* Set before the lock is first biased. */
static uint64_t ticket_of(cede_rwlock *lock)
{
    return load_racy(lock->ticket);
}

static void give_ticket(cede_rwlock *lock)
{
    static _Atomic uint64_t tickets_given;
    uint64_t none = 0;
    if (__atomic_load_n(&lock->ticket, __ATOMIC_ACQUIRE)) return;
    atomic_compare_exchange_strong((_Atomic uint64_t *)&lock->ticket, &none, ++tickets_given);
}

/* Only a hint, so a lost update does no harm. While it is not zero, the inline path sends readers to the library. */
static void note_visit(cede_rwlock *lock, bool met_another)
{
    uint64_t heat = load_relaxed(*heat_of(lock));
    if (met_another ? heat < HEAT_PER_P * (uint64_t)p_count_wanted() : heat)
        store_relaxed(*heat_of(lock), met_another ? heat + HEAT_OF_MEETING : heat - 1);
}

/* `state` counts only readers that still sleep: any other might be about to leave as if it were not biased. */
static bool bias_if_hot(cede_rwlock *lock, uint64_t state)
{
    uint64_t count = (uint64_t)p_count_wanted();
    if (count < 2 || load_relaxed(*heat_of(lock)) < HEAT_PER_P * count) return false;
    give_ticket(lock);
    if (!atomic_compare_exchange_strong(state_of(lock), &state, state + BIAS_COUNT + READER_BIASED)) return false;
    store_relaxed(*heat_of(lock), 0);
    return true;
}

/* ---- Leaving ---- */

/* Under the bucket's lock. A reader that is about to leave again can spoil this, and will then come here itself. */
static void admit_waiters(cede_rwlock *lock, struct parking_waiter *first, struct wake_batch *batch)
{
    uint64_t unheld = HAS_WAITERS, first_role = first->state, admitted = 0;
    if (!atomic_compare_exchange_strong(state_of(lock), &unheld, HAS_WAITERS + first_role)) return;
    while (first && admits(admitted, first->state)) {
        admitted += first->state;
        waiter_claim(&first->waiter, 0);
        wake_batch_add(batch, &first->wait);
        first = parking_remove(first);
    }
    atomic_fetch_add(state_of(lock), admitted - first_role - (first ? 0 : HAS_WAITERS));
    if (!first && first_role == READER) bias_if_hot(lock, admitted);
}

/* Another may have done this meanwhile, so the lock may be touched only if a waiter shows that it still exists. */
static NOINLINE void hand_over(cede_rwlock *lock)
{
    struct task *self = runtime_enter(false);
    uintptr_t key = parking_key(lock, PARKING_RWLOCK);
    struct wake_batch batch = {0};
    lock_acquire(&parking_bucket(key)->lock, RANK_OBJECT);
    struct parking_waiter *first = parking_first(key);
    if (first) admit_waiters(lock, first, &batch);
    lock_release(&parking_bucket(key)->lock);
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
    return role == WRITER ? &lock->state : &lock->heat;
}

void cede_internal_rwlock_left(cede_rwlock *lock, uint64_t before)
{
    if (UNLIKELY(before < HOLDER)) report_fatal("cede_rwlock_unlock: the lock is not held");
    if (before & WRITING)
        take_away(lock, WRITING);
    else if (before == HOLDER + HAS_WAITERS)
        hand_over(lock);
}

static NOINLINE void revoke_bias(cede_rwlock *lock)
{
    if (!(atomic_fetch_and(state_of(lock), ~(uint64_t)READER_BIASED) & READER_BIASED)) return;
    uint64_t readers = 0;
    FOR_EACH_P (p) {
        race_point();
        readers += read_slot_empty(read_slot_of(p, ticket_of(lock)), ticket_of(lock));
    }
    take_away(lock, BIAS_COUNT - readers * HOLDER);
}

ALWAYS_INLINE void leave(cede_rwlock *lock)
{
    for (uint64_t state; (state = load_acquire(*state_of(lock))) & READER_BIASED;) {
        race_point();
        _Atomic uint64_t *slot = read_slot_own(ticket_of(lock));
        if (LIKELY(slot && read_slot_drop(slot, ticket_of(lock)))) return;
        if (state == BIAS_COUNT + READER_BIASED)
            revoke_bias(lock); /* its count is on another P */
        else if (atomic_compare_exchange_strong(state_of(lock), &state, state - HOLDER))
            return;
    }
    cede_internal_rwlock_left(lock, atomic_fetch_sub(state_of(lock), HOLDER));
}

void(cede_rwlock_unlock)(cede_rwlock *lock)
{
    if (RACES_ARE_CHECKED) order_release(order_key(lock, load_relaxed(*state_of(lock)) & WRITING ? WRITER : READER));
    leave(lock);
}

/* ---- Taking ---- */

static bool try_take(cede_rwlock *lock, enum role role)
{
    if (role == WRITER && (load_relaxed(*state_of(lock)) & READER_BIASED)) revoke_bias(lock);
    for (uint64_t state = load_relaxed(*state_of(lock)); admits(state, role);)
        if (atomic_compare_exchange_weak(state_of(lock), &state, state + role)) return true;
    return false;
}

/* Under the bucket's lock. False if the caller should try again instead. */
static bool mark_waiters(cede_rwlock *lock, enum role role)
{
    uint64_t state = load_relaxed(*state_of(lock));
    while (!admits(state, role) && !(state & READER_BIASED))
        if (atomic_compare_exchange_weak(state_of(lock), &state, state | HAS_WAITERS)) return true;
    return false;
}

/* Says whether it was handed the lock. */
static bool wait_for(cede_rwlock *lock, enum role role)
{
    struct task *self = runtime_enter(true);
    uintptr_t key = parking_key(lock, PARKING_RWLOCK);
    struct parking_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_RWLOCK, lock, CEDE_FOREVER);
    lock_acquire(&parking_bucket(key)->lock, RANK_OBJECT);
    bool waits = mark_waiters(lock, role);
    if (waits) parking_push(key, waiter);
    waiter->state = (uint8_t)role;
    lock_release(&parking_bucket(key)->lock);
    if (waits)
        wait_park(&waiter->wait, self);
    else
        wait_skip(&waiter->wait);
    records_release(waiter, &on_stack, sizeof on_stack);
    runtime_leave(self);
    return waits;
}

static void take(cede_rwlock *lock, enum role role)
{
    while (!try_take(lock, role) && !wait_for(lock, role)) {
    }
}

void cede_internal_rwlock_joined(cede_rwlock *lock, uint64_t before)
{
    note_visit(lock, before && before < BIAS_COUNT && p_count_wanted() > 1);
    if (admits(before, READER)) return;
    race_point();
    take_away(lock, READER);
    take(lock, READER);
}

static bool join_in_slot(cede_rwlock *lock)
{
    _Atomic uint64_t *slot = read_slot_own(ticket_of(lock));
    race_point();
    if (!slot || !read_slot_add(slot, ticket_of(lock))) return false;
    race_point();
    if (LIKELY(atomic_load(state_of(lock)) & READER_BIASED)) return true;
    if (!read_slot_drop(slot, ticket_of(lock))) leave(lock);
    return false;
}

ALWAYS_INLINE void follow_holders(cede_rwlock *lock, enum role role)
{
    if (!RACES_ARE_CHECKED) return;
    order_acquire(order_key(lock, WRITER));
    if (role == WRITER) order_acquire(order_key(lock, READER));
}

void(cede_rwlock_rdlock)(cede_rwlock *lock)
{
    STOP_POINT();
    runtime_checkpoint();
    uint64_t state = load_acquire(*state_of(lock));
    bool is_biased = state ? state & READER_BIASED : bias_if_hot(lock, 0);
    if (!is_biased || !join_in_slot(lock)) cede_internal_rwlock_joined(lock, atomic_fetch_add(state_of(lock), READER));
    follow_holders(lock, READER);
}

void cede_rwlock_wrlock(cede_rwlock *lock)
{
    STOP_POINT();
    runtime_checkpoint();
    if (UNLIKELY(!try_take(lock, WRITER))) {
        /* One writer at a time waits in the parking lot. With more, the lock would only ever pass from sleeper to
         * sleeper. */
        (cede_mutex_lock)(&lock->writers);
        take(lock, WRITER);
        (cede_mutex_unlock)(&lock->writers);
    }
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
