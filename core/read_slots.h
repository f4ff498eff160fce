/* Where the readers of a busy read-write lock count themselves, so that they write no line that another P does.
 * A slot holds a lock's address above a count, or 0. Any thread may change any slot. */
#pragma once

#include "core/sched.h"

enum { READ_COUNT_BITS = 8, READ_COUNT_MOST = (1 << READ_COUNT_BITS) - 1 };

static inline _Atomic uint64_t *read_slot_of(struct p *p, cede_rwlock *lock)
{
    return &p->read_slots[hash_bits((uintptr_t)lock, READ_SLOT_BITS)];
}

/* Null without a P. The P may have gone to another task by now, which costs only speed. */
static inline _Atomic uint64_t *read_slot_own(cede_rwlock *lock)
{
    struct task *self = task_current();
    struct p *p = self ? PEEK(self->m->p) : NULL;
    return p ? read_slot_of(p, lock) : NULL;
}

static inline uint64_t read_slot_key(cede_rwlock *lock)
{
    return (uint64_t)(uintptr_t)lock << READ_COUNT_BITS;
}

static inline uint64_t read_slot_count(uint64_t word, cede_rwlock *lock)
{
    return (word & ~(uint64_t)READ_COUNT_MOST) == read_slot_key(lock) ? word & READ_COUNT_MOST : 0;
}

/* False if the slot is full, or another lock's. */
static inline bool read_slot_add(_Atomic uint64_t *slot, cede_rwlock *lock)
{
    for (uint64_t word = 0; !atomic_compare_exchange_strong(slot, &word, (word | read_slot_key(lock)) + 1);)
        if (word && read_slot_count(word, lock) % READ_COUNT_MOST == 0) return false;
    return true;
}

/* False if it holds no count of this lock's. The first try is a guess, which is quicker than a look. */
static inline bool read_slot_drop(_Atomic uint64_t *slot, cede_rwlock *lock)
{
    uint64_t word = read_slot_key(lock) + 1, next = 0;
    while (!atomic_compare_exchange_strong(slot, &word, next)) {
        if (!read_slot_count(word, lock)) return false;
        next = read_slot_count(word, lock) > 1 ? word - 1 : 0;
    }
    return true;
}

/* Takes the lock's whole count. */
static inline uint64_t read_slot_empty(_Atomic uint64_t *slot, cede_rwlock *lock)
{
    uint64_t word = atomic_load(slot);
    while (read_slot_count(word, lock) && !atomic_compare_exchange_weak(slot, &word, 0)) {
    }
    return read_slot_count(word, lock);
}
