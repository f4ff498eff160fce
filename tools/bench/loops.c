#include "loops.h"

#include "tools/common/spin.h"

static void loop(void *counter)
{
    spin_counting(&((struct counter *)counter)->rounds, SPIN_FOR_EVER);
}

struct counter *loops_start(struct tenant *tenant, int count)
{
    struct counter *counters = must_allocate((size_t)count, sizeof *counters);
    for (int i = 0; i < count; i++) side_start_in(tenant, loop, &counters[i]);
    return counters;
}

double loops_cpu_time(const struct counter *counters, int count)
{
    uint64_t rounds = 0;
    for (int i = 0; i < count; i++) rounds += counters[i].rounds;
    return (double)spin_cpu_time(rounds);
}
