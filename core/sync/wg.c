#include "core/sync/wg.h"

void wg_add_and_wake(cede_wg *wg, int64_t n, const char *call, struct task *self)
{
    uintptr_t key = parking_key(wg, PARKING_WAIT_GROUP);
    struct wake_batch batch = {0};
    lock_acquire(&parking_bucket(key)->lock, RANK_OBJECT);
    while (!wg_try_add(wg, n, call)) {
        int64_t last = WG_HAS_WAITERS - n * WG_ONE;
        if (!atomic_compare_exchange_strong(wg_state(wg), &last, 0)) continue;
        parking_claim_all(key, 0, &batch);
        break;
    }
    lock_release(&parking_bucket(key)->lock);
    wait_wake_all(&batch, self);
}

ALWAYS_INLINE void add(cede_wg *wg, int64_t n, const char *call)
{
    if (n < 0) order_release(wg);
    if (LIKELY(wg_try_add(wg, n, call))) return;
    struct task *self = runtime_enter(false);
    wg_add_and_wake(wg, n, call, self);
    runtime_leave(self);
}

void cede_wg_add(cede_wg *wg, int n)
{
    add(wg, n, "cede_wg_add");
    struct task *self = task_current();
    if (n <= 0 || !self || LIKELY(!task_is_packable(self))) return;
    wg_keep_in_place(wg, runtime_enter(false));
    runtime_leave(self);
}

void cede_wg_done(cede_wg *wg)
{
    add(wg, -1, "cede_wg_done");
}

/* False if the count is zero. */
static bool mark_waiters(cede_wg *wg)
{
    int64_t state = load_acquire(*wg_state(wg));
    while (state && !atomic_compare_exchange_weak(wg_state(wg), &state, state | WG_HAS_WAITERS)) {
    }
    return state;
}

static int wait_for_zero(cede_wg *wg, struct task *self, int64_t deadline)
{
    if (!load_acquire(*wg_state(wg))) return 0;
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    uintptr_t key = parking_key(wg, PARKING_WAIT_GROUP);
    struct lock *lock = &parking_bucket(key)->lock;
    struct parking_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_GROUP, wg, deadline);
    lock_acquire(lock, RANK_OBJECT);
    bool must_wait = mark_waiters(wg);
    if (must_wait) parking_push(key, waiter);
    lock_release(lock);
    if (!must_wait) wait_skip(&waiter->wait);
    int result = must_wait ? wait_park(&waiter->wait, self) : 0;
    if (result) {
        lock_acquire(lock, RANK_OBJECT);
        if (waiter->waiter.next) parking_remove(waiter);
        lock_release(lock);
    }
    records_release(waiter, &on_stack, sizeof on_stack);
    return result;
}

int cede_wg_wait(cede_wg *wg, int64_t deadline)
{
    STOP_POINT();
    if (!wg) return -EINVAL;
    struct task *self = runtime_enter_until(deadline);
    int result = wait_for_zero(wg, self, deadline);
    if (self && UNLIKELY(task_is_packable(self))) pack_review_holds(self->fiber);
    runtime_leave(self);
    if (!result) order_acquire(wg);
    return result;
}
