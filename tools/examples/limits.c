/* Prints what cede makes of the machine or the container:  taskset -c 0 limits  */
#include <cede.h>
#include <inttypes.h>
#include <stdio.h>

int main(void)
{
    static const char *const sources[] = {
        [CEDE_PROCS_FROM_AFFINITY] = "the CPU affinity",
        [CEDE_PROCS_FROM_CGROUP] = "the cgroup's limit",
        [CEDE_PROCS_FROM_ENVIRONMENT] = "CEDE_MAXPROCS",
        [CEDE_PROCS_FROM_CALL] = "cede_maxprocs",
    };
    cede_stats stats;
    cede_read_stats(&stats);
    printf("CPUs: %d\n", cede_numcpu());
    if (stats.cpu_limit > 0)
        printf("limit: %g CPUs\n", stats.cpu_limit);
    else
        puts("limit: none");
    printf("Ps: %" PRIu64 ", from %s\n", stats.procs, sources[stats.procs_source]);
    printf("throttled: %" PRIu64 " periods, %.3f s\n", stats.throttled_periods, (double)stats.throttled_ns / CEDE_SEC);
    return 0;
}
