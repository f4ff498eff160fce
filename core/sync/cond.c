/* Condition variables. The state is nonzero while the parking lot holds waiters, and changes under the bucket's lock.
 */
#include "core/sync/chan.h"
#include "core/sync/mutex.h"
#include "core/sync/parking_lot.h"

static _Atomic uint64_t *has_waiters(cede_cond *cond)
{
    return (_Atomic uint64_t *)&cond->state;
}

static int wait_unlocked(cede_cond *cond, cede_mutex *mutex, struct task *self, int64_t deadline)
{
    uintptr_t key = parking_key(cond, PARKING_COND);
    struct lock *lock = &parking_bucket(key)->lock;
    struct parking_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_COND, cond, deadline);
    lock_acquire(lock, RANK_OBJECT);
    parking_push(key, waiter);
    store_relaxed(*has_waiters(cond), true);
    lock_release(lock);
    mutex_unlock_inside(mutex, self, "cede_cond_wait");
    int result = wait_park(&waiter->wait, self);
    if (result) {
        lock_acquire(lock, RANK_OBJECT);
        if (waiter->waiter.next) store_relaxed(*has_waiters(cond), parking_remove(waiter) != NULL);
        lock_release(lock);
    }
    records_release(waiter, &on_stack, sizeof on_stack);
    return result;
}

int cede_cond_wait(cede_cond *cond, cede_mutex *mutex, int64_t deadline)
{
    STOP_POINT();
    if (!cond || !mutex) return -EINVAL;
    if (is_canceled(task_current(), deadline)) return -ECANCELED;
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    struct task *self = runtime_enter(false); /* it is about to give way in any case, and without the mutex */
    int result = wait_unlocked(cond, mutex, self, deadline);
    runtime_leave(self);
    if (!result) order_acquire(cond);
    (cede_mutex_lock)(mutex); /* TSan would not see the inline path here */
    return result;
}

static void wake(cede_cond *cond, size_t most)
{
    if (!load_relaxed(*has_waiters(cond))) return;
    order_release(cond);
    struct task *self = runtime_enter(false);
    uintptr_t key = parking_key(cond, PARKING_COND);
    struct wake_batch batch = {0};
    lock_acquire(&parking_bucket(key)->lock, RANK_OBJECT);
    for (struct parking_waiter *first = parking_first(key), *next; first && most; first = next) {
        next = parking_remove(first);
        store_relaxed(*has_waiters(cond), next != NULL);
        if (!waiter_claim(&first->waiter, 0)) continue;
        wake_batch_add(&batch, first->waiter.wait);
        most--;
    }
    lock_release(&parking_bucket(key)->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
}

void cede_cond_signal(cede_cond *cond)
{
    wake(cond, 1);
}

void cede_cond_broadcast(cede_cond *cond)
{
    wake(cond, SIZE_MAX);
}
