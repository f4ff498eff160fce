/* Places where a race would show. In a build configured with --race-seed, a thread now and then dawdles at one. */
#pragma once

#include "platform/platform.h"

static inline void race_point(void)
{
#ifdef CEDE_RACE_SEED
    enum { ONE_IN = 16, SLEEPS_ONE_IN = 1024 };
    /* One sequence for each file, shared by the threads: a thread-local's address would pin movable tasks. */
    static _Atomic uint64_t state = CEDE_RACE_SEED;
    uint64_t random = atomic_fetch_add_explicit(&state, UINT64_C(0x9e3779b97f4a7c15), memory_order_relaxed);
    random = (random ^ random >> 31) * UINT64_C(0xd6e8feb86659fd93) >> 32;
    if (random % ONE_IN) return;
    atomic_uint never = 0;
    int64_t until = os_now() + (int64_t)(random >> 16) % 8192;
    if (random % SLEEPS_ONE_IN == 0) os_futex_wait(&never, 0, until);
    while (os_now() < until) cpu_relax();
#endif
}
