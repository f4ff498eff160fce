/* The parking lot: queues of waiters, found by the address that they wait on. A lock or a wait group may be freed the
 * moment it is released, so its waiters cannot be kept in it. */
#pragma once

#include "core/sched/wait.h"

/* Added to the address, so that a late look for a freed object never finds the waiters of another kind in its place. */
enum lot_kind { LOT_MUTEX, LOT_WAIT_GROUP, LOT_RWLOCK, LOT_COND };

struct lot_waiter {
    struct waiter waiter;
    uintptr_t key;
    struct lot_waiter *next_queue; /* in the first waiter of each key */
    uint8_t state;                 /* for its lock to use; starts at 0 */
    struct wait wait;
};

struct lot_bucket {
    struct lock lock;
    struct lot_waiter *queues;
} OWN_CACHE_LINE;

enum { LOT_BITS = 12 };

extern struct lot_bucket lot[1 << LOT_BITS];

static inline uintptr_t lot_key(const void *address, enum lot_kind kind)
{
    return (uintptr_t)address + kind;
}

static inline struct lot_bucket *lot_bucket(uintptr_t key)
{
    return &lot[hash_bits(key, LOT_BITS)];
}

/* These need the bucket's lock. */
struct lot_waiter *lot_first(uintptr_t key);
void lot_push(uintptr_t key, struct lot_waiter *waiter);

/* Returns the key's first waiter afterwards, or null. */
struct lot_waiter *lot_remove(struct lot_waiter *waiter);

void lot_claim_all(uintptr_t key, int result, struct wake_batch *batch);
