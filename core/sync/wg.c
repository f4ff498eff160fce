#include "core/sync/wg.h"

void wg_add_and_wake(cede_wg *wg, int64_t n, const char *call, struct task *self)
{
    uintptr_t key = lot_key(wg, LOT_WAIT_GROUP);
    struct wake_batch batch = {0};
    lock_acquire(&lot_bucket(key)->lock);
    while (!wg_try_add(wg, n, call)) {
        int64_t last = WG_HAS_WAITERS - n * WG_ONE;
        if (!atomic_compare_exchange_strong(wg_state(wg), &last, 0)) continue;
        lot_claim_all(key, 0, &batch);
        break;
    }
    lock_release(&lot_bucket(key)->lock);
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
}

void cede_wg_done(cede_wg *wg)
{
    add(wg, -1, "cede_wg_done");
}

/* False if the count is zero. */
static bool mark_waiters(cede_wg *wg)
{
    int64_t state = LOAD_ACQUIRE(*wg_state(wg));
    while (state && !atomic_compare_exchange_weak(wg_state(wg), &state, state | WG_HAS_WAITERS)) {
    }
    return state;
}

static int wait_for_zero(cede_wg *wg, struct task *self, int64_t deadline)
{
    if (!LOAD_ACQUIRE(*wg_state(wg))) return 0;
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    uintptr_t key = lot_key(wg, LOT_WAIT_GROUP);
    struct lock *lock = &lot_bucket(key)->lock;
    struct lot_waiter on_stack, *waiter = records_place(self, &on_stack, sizeof on_stack);
    wait_init(&waiter->wait, self, WAIT_GROUP, wg, deadline);
    lock_acquire(lock);
    bool must_wait = mark_waiters(wg);
    if (must_wait) lot_push(key, waiter);
    lock_release(lock);
    int result = must_wait ? wait_park(&waiter->wait, self) : 0;
    if (result) {
        lock_acquire(lock);
        if (waiter->waiter.next) lot_remove(waiter);
        lock_release(lock);
    }
    records_release(waiter, &on_stack, sizeof on_stack);
    return result;
}

int cede_wg_wait(cede_wg *wg, int64_t deadline)
{
    if (!wg) return -EINVAL;
    struct task *self = runtime_enter_until(deadline);
    int result = wait_for_zero(wg, self, deadline);
    runtime_leave(self);
    if (!result) order_acquire(wg);
    return result;
}
