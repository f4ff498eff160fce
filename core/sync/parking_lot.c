#include "core/sync/parking_lot.h"

struct parking_bucket parking_lot[1 << PARKING_BITS];

/* The link that points at the key's first waiter, or the null one at the end. */
static struct parking_waiter **find(uintptr_t key)
{
    ASSERT(lock_is_held(&parking_bucket(key)->lock));
    struct parking_waiter **link = &parking_bucket(key)->queues;
    while (*link && (*link)->key != key) link = &(*link)->next_queue;
    return link;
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
    if (!*link) *link = waiter;
}

struct parking_waiter *parking_remove(struct parking_waiter *waiter)
{
    struct parking_waiter **link = find(waiter->key), *old_first = *link;
    if (!old_first) return NULL;
    struct waiter *queue = &old_first->waiter;
    waiters_remove(&queue, &waiter->waiter);
    struct parking_waiter *first = (struct parking_waiter *)queue;
    if (first) first->next_queue = old_first->next_queue;
    *link = first ? first : old_first->next_queue;
    return first;
}

void parking_claim_all(uintptr_t key, int result, struct wake_batch *batch)
{
    struct parking_waiter **link = find(key);
    if (!*link) return;
    struct waiter *queue = &(*link)->waiter;
    *link = (*link)->next_queue;
    waiters_claim_all(&queue, result, batch);
}
