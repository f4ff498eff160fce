/* A bucket's queues hang in chains. Each step along one reads another task's stack, which misses the cache and the TLB;
 * so a bucket that fills up gets a larger table of chains, and keeps it until it is empty. */
#include "core/sync/parking_lot.h"

#include <string.h>

enum { GROWTH_BITS = 2 };

struct parking_bucket parking_lot[1 << PARKING_BITS];

static size_t chain_count(const struct parking_bucket *bucket)
{
    return (size_t)1 << (PARKING_OWN_CHAIN_BITS + bucket->extra_bits);
}

static size_t table_size(const struct parking_bucket *bucket)
{
    return chain_count(bucket) * sizeof(struct parking_waiter *);
}

static struct parking_waiter **chains(struct parking_bucket *bucket)
{
    return bucket->extra_bits ? bucket->table : bucket->own_chains;
}

/* By the bits of the hash that follow those which chose the bucket. */
static struct parking_waiter **chain_of(struct parking_bucket *bucket, uintptr_t key)
{
    size_t hash = hash_bits(key, PARKING_BITS + PARKING_OWN_CHAIN_BITS + bucket->extra_bits);
    return &chains(bucket)[hash & (chain_count(bucket) - 1)];
}

/* Without memory, the chains just get longer. */
static NOINLINE void grow(struct parking_bucket *bucket)
{
    size_t old_count = chain_count(bucket), old_size = table_size(bucket);
    struct parking_waiter **old = chains(bucket), **table = block_alloc(old_size << GROWTH_BITS);
    if (!table) return;
    bucket->table = table;
    bucket->extra_bits += GROWTH_BITS;
    memset((void *)table, 0, table_size(bucket));
    for (size_t i = 0; i < old_count; i++)
        for (struct parking_waiter *first; (first = old[i]);) {
            struct parking_waiter **chain = chain_of(bucket, first->key);
            old[i] = first->next_queue;
            first->next_queue = *chain;
            *chain = first;
        }
    if (old != bucket->own_chains) block_free((void *)old, old_size);
}

/* The link that points at the key's first waiter, or the null one at the end. */
static struct parking_waiter **find(uintptr_t key)
{
    ASSERT(lock_is_held(&parking_bucket(key)->lock));
    struct parking_waiter **link = chain_of(parking_bucket(key), key);
    while (*link && (*link)->key != key) link = &(*link)->next_queue;
    return link;
}

static void add_queue(struct parking_waiter **link, struct parking_waiter *first)
{
    struct parking_bucket *bucket = parking_bucket(first->key);
    *link = first;
    if (UNLIKELY(++bucket->queues > chain_count(bucket))) grow(bucket);
}

static void remove_queue(struct parking_waiter **link)
{
    struct parking_bucket *bucket = parking_bucket((*link)->key);
    *link = (*link)->next_queue;
    if (--bucket->queues || LIKELY(!bucket->extra_bits)) return;
    block_free((void *)bucket->table, table_size(bucket));
    bucket->extra_bits = 0;
}

struct parking_waiter *parking_first(uintptr_t key)
{
    return *find(key);
}

void parking_push(uintptr_t key, struct parking_waiter *waiter)
{
    struct parking_waiter **link = find(key);
    waiter->waiter.wait = &waiter->wait;
    waiter->key = key;
    waiter->next_queue = NULL;
    waiter->state = 0;
    struct waiter *queue = *link ? &(*link)->waiter : NULL;
    waiters_push(&queue, &waiter->waiter);
    if (!*link) add_queue(link, waiter);
}

struct parking_waiter *parking_remove(struct parking_waiter *waiter)
{
    struct parking_waiter **link = find(waiter->key), *old_first = *link;
    if (!old_first) return NULL;
    struct waiter *queue = &old_first->waiter;
    waiters_remove(&queue, &waiter->waiter);
    struct parking_waiter *first = (struct parking_waiter *)queue;
    if (first) {
        first->next_queue = old_first->next_queue;
        *link = first;
    } else {
        remove_queue(link);
    }
    return first;
}

void parking_claim_all(uintptr_t key, int result, struct wake_batch *batch)
{
    struct parking_waiter **link = find(key);
    if (!*link) return;
    struct waiter *queue = &(*link)->waiter;
    remove_queue(link);
    waiters_claim_all(&queue, result, batch);
}
