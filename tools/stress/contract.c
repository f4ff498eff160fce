#include "contract.h"

#include <sys/param.h>

static int64_t slice_in_whole_ticks(const struct load *load)
{
    return roundup(load->slice, load->tick);
}

int64_t contract_wait(const struct load *load)
{
    return MIN(5 * slice_in_whole_ticks(load) * load->tasks / load->cpus + 50 * MILLISECOND, MAX_TIME);
}

int64_t contract_time_to_compute(const struct load *load, int64_t cpu_time)
{
    return cpu_time * MAX(load->tasks, load->cpus) / load->cpus;
}

/* Under 5% of a CPU a task may be light, and then it may pass the loops. A run ends in the middle of a round, when the
 * task may have had a slice that the loop has yet to get. */
int64_t contract_share(const struct load *load, int64_t loop_time, int64_t elapsed)
{
    return MAX((loop_time + slice_in_whole_ticks(load)) * 6 / 5, elapsed / 20);
}
