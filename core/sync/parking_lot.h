/* The parking lot: queues of waiters, found by the address that they wait on. A lock or a wait group may be freed the
 * moment it is released, so its waiters cannot be kept in it. */
#pragma once

#include "core/sched/wait.h"

/* Added to the address, so that a late look for a freed object never finds the waiters of another kind in its place.
 * A mutex may lie at any multiple of 4, and the others lie at multiples of 8. */
enum parking_kind { PARKING_MUTEX, PARKING_WAIT_GROUP, PARKING_RWLOCK, PARKING_COND, PARKING_SEMAPHORE = 5 };

struct parking_waiter {
    struct waiter waiter;
    uintptr_t key;
    struct parking_waiter *next_queue; /* in the first waiter of each key */
    uint8_t state;                     /* for its lock to use; starts at 0 */
    struct wait wait;
};

enum { PARKING_BITS = 12, PARKING_OWN_CHAIN_BITS = 2 };

struct parking_bucket {
    struct lock lock;
    uint32_t queues;
    uint8_t extra_bits; /* nonzero while `table` stands in for `own_chains` */
    struct parking_waiter **table, *own_chains[1 << PARKING_OWN_CHAIN_BITS];
} OWN_CACHE_LINE;

extern struct parking_bucket parking_lot[1 << PARKING_BITS];

static inline uintptr_t parking_key(const void *address, enum parking_kind kind)
{
    return (uintptr_t)address + kind;
}

static inline struct parking_bucket *parking_bucket(uintptr_t key)
{
    return &parking_lot[hash_bits(key, PARKING_BITS)];
}

/* These need the bucket's lock. */
struct parking_waiter *parking_first(uintptr_t key);
void parking_push(uintptr_t key, struct parking_waiter *waiter);

/* Returns the key's first waiter afterwards, or null. */
struct parking_waiter *parking_remove(struct parking_waiter *waiter);

void parking_claim_all(uintptr_t key, int result, struct wake_batch *batch);
