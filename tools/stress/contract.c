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

double contract_cpus_due(const struct demand *demands, int count, int which, int cpus)
{
    /* Each pass hands on what the groups that were full in the last could not use. */
    double per_weight = 0;
    for (int pass = 0; pass < count; pass++) {
        double left = cpus, weights = 0;
        for (const struct demand *demand = demands; demand < demands + count; demand++) {
            if (per_weight * demand->weight >= demand->cpus)
                left -= demand->cpus;
            else
                weights += demand->weight;
        }
        if (weights) per_weight = left / weights;
    }
    return MIN(per_weight * demands[which].weight, demands[which].cpus);
}

int64_t contract_wait_in_share(const struct load *load, int tasks, double cpus)
{
    double five_rounds = 5 * (double)slice_in_whole_ticks(load) * tasks / cpus;
    return (int64_t)MIN(five_rounds + 50 * MILLISECOND, MAX_TIME);
}

/* Two points over 2 s. A shorter run is allowed more points, since the error is a matter of slices. */
int64_t contract_weight_error(int64_t total, int64_t elapsed)
{
    return (int64_t)((double)total * MAX(2.0 * SECOND / (double)MAX(elapsed, 1), 1) / 50);
}
