#include "spin.h"

#include "measure.h"

static double ns_per_round;

/* Each round waits for the multiplication of the one before, so its time depends little on what else the core does. */
__attribute__((noinline, aligned(64))) static void go_round(_Atomic uint64_t *rounds, uint64_t count)
{
    uint64_t done = atomic_load_explicit(rounds, memory_order_relaxed);
    for (uint64_t x = 3; count; count--) {
        x *= x;
        __asm__ volatile("" : "+r"(x));
        atomic_store_explicit(rounds, ++done, memory_order_relaxed);
    }
}

/* The quickest of many short runs is one that nothing interrupted. */
void spin_calibrate(void)
{
    enum { RUNS = 50, ROUNDS = 100000 };
    _Atomic uint64_t rounds = 0;
    int64_t least = INT64_MAX;
    for (int i = 0; i < RUNS; i++) {
        int64_t start = measure_now();
        go_round(&rounds, ROUNDS);
        int64_t took = measure_now() - start;
        if (took < least) least = took;
    }
    ns_per_round = (double)least / ROUNDS;
}

void spin_counting(_Atomic uint64_t *rounds, int64_t cpu_time)
{
    go_round(rounds, cpu_time == SPIN_FOR_EVER ? UINT64_MAX : (uint64_t)((double)cpu_time / ns_per_round));
}

void spin_for(int64_t cpu_time)
{
    _Atomic uint64_t rounds = 0;
    spin_counting(&rounds, cpu_time);
}

int64_t spin_cpu_time(uint64_t rounds)
{
    return (int64_t)((double)rounds * ns_per_round);
}
