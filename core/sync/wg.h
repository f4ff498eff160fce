/* Wait groups, for the code that starts and ends tasks.
 *
 * The state is twice the count, plus one while the parking lot may hold waiters. The step to zero that clears that mark
 * is taken under the bucket's lock, so it wakes exactly the waiters that came before it. */
#pragma once

#include "core/stack/pack.h"
#include "core/sync/parking_lot.h"

enum { WG_HAS_WAITERS = 1, WG_ONE = 2 };

static inline _Atomic int64_t *wg_state(cede_wg *wg)
{
    return (_Atomic int64_t *)&wg->state;
}

/* Adds n, unless that is a step for wg_add_and_wake. `call` is named if the count falls below zero. */
static inline bool wg_try_add(cede_wg *wg, int64_t n, const char *call)
{
    int64_t state = load_relaxed(*wg_state(wg)), next;
    do {
        next = state + n * WG_ONE;
        if (UNLIKELY(next < 0)) report_fatal("%s: the wait group's count fell below zero", call);
        if (UNLIKELY(next == WG_HAS_WAITERS)) return false;
    } while (!atomic_compare_exchange_weak(wg_state(wg), &state, next));
    return true;
}

/* Inside the runtime, by a task that adds to the count of `wg`, which may be null. Others will take from it, so a stack
 * that holds it must stay in place. */
static inline void wg_keep_in_place(cede_wg *wg, struct task *self)
{
    if (UNLIKELY(task_is_packable(self)) && wg) pack_hold_until_zero(self->fiber, wg_state(wg));
}

/* Inside the runtime. */
void wg_add_and_wake(cede_wg *wg, int64_t n, const char *call, struct task *self);
