/* Waiters queue in the parking lot, and the lock is handed to the first. The step to or from
 * WRITE_LOCK_HELD_WITH_WAITERS is taken under the bucket's lock. After cede_close the holder fails with -EBADF, and so
 * does each waiter in its turn. */
#include "core/io/write_lock.h"

#include "core/io/kind.h"
#include "core/sync/parking_lot.h"

#define HURRIED_WAIT_STEP CEDE_MS
#define HURRIED_WAIT_MAX CEDE_SEC

static uintptr_t key_of(struct fd_record *record)
{
    return parking_key(record, PARKING_MUTEX);
}

static bool change_state(struct fd_record *record, unsigned char from, unsigned char to)
{
    return atomic_compare_exchange_strong(&record->write_lock, &from, to);
}

/* Under the bucket's lock. Gives 0 with the lock, -EAGAIN if the caller must join the queue, or -EBADF. */
static int take_or_mark(struct fd_ref ref, struct fd_record *record)
{
    if (atomic_exchange(&record->write_lock, WRITE_LOCK_HELD_WITH_WAITERS) == WRITE_LOCK_FREE) return 0;
    /* The holder may be writing to the number's next file, for any length of time. */
    return fd_ref(ref.fd).generation == ref.generation ? -EAGAIN : -EBADF;
}

static int wait_for_lock(struct fd_ref ref, struct fd_record *record, int64_t deadline)
{
    int error = runtime_start();
    if (error) return error;
    struct task *self = runtime_enter(false);
    struct lock *lock = &parking_bucket(key_of(record))->lock;
    struct parking_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_FD, (void *)(intptr_t)ref.fd, deadline);
    lock_acquire(lock, RANK_OBJECT);
    error = take_or_mark(ref, record);
    if (error == -EAGAIN) parking_push(key_of(record), waiter);
    lock_release(lock);
    if (error != -EAGAIN) {
        wait_skip(&waiter->wait);
    } else if ((error = wait_park(&waiter->wait, self))) {
        lock_acquire(lock, RANK_OBJECT);
        if (waiter->waiter.next) parking_remove(waiter);
        lock_release(lock);
    }
    records_release(waiter, &on_stack, sizeof on_stack);
    runtime_leave(self);
    return error;
}

/* For a call whose deadline has passed. It would not fail because another write is in the kernel at the same moment, so
 * it waits for a holder that needs only one system call. Like any such call it keeps its thread. */
static int wait_in_a_hurry(struct fd_ref ref, struct fd_record *record)
{
    int error = -ETIMEDOUT;
    cede_shield_begin();
    cede_blocking_begin();
    for (int64_t give_up_at = cede_after(HURRIED_WAIT_MAX);
         error == -ETIMEDOUT && !load_relaxed(record->write_is_long) && os_now() < give_up_at;)
        error = wait_for_lock(ref, record, cede_after(HURRIED_WAIT_STEP));
    cede_blocking_end();
    cede_shield_end();
    return error;
}

int write_lock_acquire(struct fd_ref ref, struct fd_record *record, int64_t deadline)
{
    int error = fd_yield_point(deadline); /* now, so as not to give way with the lock */
    if (error) return error;
    if (LIKELY(change_state(record, WRITE_LOCK_FREE, WRITE_LOCK_HELD))) return 1;
    if (!fd_is_byte_stream(ref.fd)) return 0;
    error = deadline_has_passed(deadline) ? wait_in_a_hurry(ref, record) : wait_for_lock(ref, record, deadline);
    return error ? error : 1;
}

static void hand_over(struct fd_record *record)
{
    struct task *self = runtime_enter(false);
    struct lock *lock = &parking_bucket(key_of(record))->lock;
    lock_acquire(lock, RANK_OBJECT);
    struct parking_waiter *next = parking_first(key_of(record));
    struct wait *heir = NULL;
    while (next && !heir) {
        struct parking_waiter *first = next;
        next = parking_remove(first);
        if (waiter_claim(&first->waiter, 0)) heir = &first->wait;
    }
    if (!next) store_release(record->write_lock, heir ? WRITE_LOCK_HELD : WRITE_LOCK_FREE);
    lock_release(lock);
    if (heir) wait_wake(heir, self);
    runtime_leave(self);
}

void write_lock_release(struct fd_record *record)
{
    store_relaxed(record->write_is_long, false);
    if (UNLIKELY(!change_state(record, WRITE_LOCK_HELD, WRITE_LOCK_FREE))) hand_over(record);
}
