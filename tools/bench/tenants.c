/* Tenants that compete for the CPU. Work is counted in rounds of a loop, and never by the runtime's own accounts. */
#include <math.h>

#include "loops.h"
#include "side.h"
#include "tools/common/spin.h"

#define SETTLING (100 * MS)

struct timed_job {
    int64_t submitted;
    _Atomic int64_t ended;
};

static void run_job(void *job)
{
    spin_for(30 * MS);
    ((struct timed_job *)job)->ended = measure_now();
}

/* Jobs run one at a time, for a second; on a side without weights the first takes longer than that. */
static void time_jobs_beside_loops(unsigned weight_of_loops)
{
    enum { PAUSE = 100 * MS, MOST = 10 };
    static struct timed_job job;
    spin_calibrate();
    loops_start(side_tenant(weight_of_loops), (int)argument(1, 200));
    struct tenant *tenant = side_tenant(100);
    side_sleep(SETTLING);
    int64_t times[MOST], start = measure_now();
    size_t n = 0;
    do {
        job.ended = 0;
        job.submitted = measure_now();
        side_start_in(tenant, run_job, &job);
        while (!job.ended) side_sleep(PAUSE);
        times[n++] = job.ended - job.submitted;
    } while (n < MOST && measure_now() - start < (int64_t)MOST * PAUSE);
    report_durations(times, n);
}

/* tenant-job [LOOPS]: from the start of a 30 ms job to its end, beside another tenant's loops. */
static void job_beside_equal(void)
{
    time_jobs_beside_loops(100);
}

/* tenant-job-heavy [LOOPS] */
static void job_beside_lighter(void)
{
    time_jobs_beside_loops(1);
}

/* weights [WEIGHT]: how far a tenant of this weight is from its share, beside one of weight 1 with 8 times the loops.
 */
static void weights(void)
{
    long weight = argument(1, 1);
    int few = 2 * side_procs(), many = 8 * few;
    spin_calibrate();
    struct counter *first = loops_start(side_tenant((unsigned)weight), few);
    struct counter *second = loops_start(side_tenant(1), many);
    side_sleep(SETTLING);
    double first_before = loops_cpu_time(first, few), second_before = loops_cpu_time(second, many);
    side_sleep(2000 * MS);
    double got = loops_cpu_time(first, few) - first_before, other = loops_cpu_time(second, many) - second_before;
    double percent = 100 * got / (got + other);
    report("percent=%.2f points=%.2f", percent, fabs(percent - 100 * (double)weight / (double)(weight + 1)));
}

const struct workload tenant_workloads[] = {
    {"tenant-job", job_beside_equal},
    {"tenant-job-heavy", job_beside_lighter},
    {"weights", weights},
    {NULL, NULL},
};
