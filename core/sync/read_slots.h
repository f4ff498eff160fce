/* Where the readers of a busy read-write lock count themselves, so that they write no line that another P does.
 * A slot holds a lock's ticket above a count, or 0. Any thread may change any slot.
 * The ticket is one that no other lock has had: a lock that is freed while it is held leaves its count behind. */
#pragma once

#include "core/sched/sched.h"

enum { READ_COUNT_BITS = 8, READ_COUNT_MAX = (1 << READ_COUNT_BITS) - 1 };

static inline _Atomic uint64_t *read_slot_of(struct p *p, uint64_t ticket)
{
    return &p->read_slots[ticket % READ_SLOTS];
}

/* Null without a P. The P may have gone to another task by now, which costs only speed. */
static inline _Atomic uint64_t *read_slot_own(uint64_t ticket)
{
    struct task *self = task_current();
    struct p *p = self ? load_relaxed(self->m->p) : NULL;
    return p ? read_slot_of(p, ticket) : NULL;
}

static inline uint64_t read_slot_key(uint64_t ticket)
{
    return ticket << READ_COUNT_BITS;
}

static inline uint64_t read_slot_count(uint64_t word, uint64_t ticket)
{
    return (word & ~(uint64_t)READ_COUNT_MAX) == read_slot_key(ticket) ? word & READ_COUNT_MAX : 0;
}

/* False if the slot is full, or another lock's. */
static inline bool read_slot_add(_Atomic uint64_t *slot, uint64_t ticket)
{
    for (uint64_t word = 0; !atomic_compare_exchange_strong(slot, &word, (word | read_slot_key(ticket)) + 1);)
        if (word && read_slot_count(word, ticket) % READ_COUNT_MAX == 0) return false;
    return true;
}

/* False if it holds no count of this lock's. The first try is a guess, which is quicker than a look. */
static inline bool read_slot_drop(_Atomic uint64_t *slot, uint64_t ticket)
{
    uint64_t word = read_slot_key(ticket) + 1, next = 0;
    while (!atomic_compare_exchange_strong(slot, &word, next)) {
        if (!read_slot_count(word, ticket)) return false;
        next = read_slot_count(word, ticket) > 1 ? word - 1 : 0;
    }
    return true;
}

/* Takes the lock's whole count. */
static inline uint64_t read_slot_empty(_Atomic uint64_t *slot, uint64_t ticket)
{
    uint64_t word = atomic_load(slot);
    while (read_slot_count(word, ticket) && !atomic_compare_exchange_weak(slot, &word, 0)) {
    }
    return read_slot_count(word, ticket);
}
