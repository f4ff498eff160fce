#include "core/base/chores.h"

static atomic_uint wakes;

void chores_wake(void)
{
    atomic_fetch_add(&wakes, 1);
    os_futex_wake(&wakes);
}

unsigned chores_count_wakes(void)
{
    return atomic_load(&wakes);
}

void chores_sleep(unsigned count, int64_t deadline)
{
    os_futex_wait(&wakes, count, deadline);
}
