/* What weighted groups cost, and how well their CPU time is counted. */
#include <math.h>
#include <stdatomic.h>

#include "tools/bench/loops.h"
#include "tools/common/spin.h"
#include "workloads.h"

/* ---- CPU time ---- */

static _Atomic int64_t by_thread_clocks;

/* A task that is not movable stays on its thread from one cede call to the next. */
static void compute_on_the_clock(int64_t blocked, int64_t work)
{
    int64_t before = measure_thread_cpu_time();
    if (blocked) sleep_thread(blocked);
    spin_for(work);
    by_thread_clocks += measure_thread_cpu_time() - before;
}

static int compute(void *unused)
{
    while (!cede_canceled()) compute_on_the_clock(0, 25 * MS);
    return unused != NULL;
}

static int compute_and_yield(void *unused)
{
    for (; !cede_canceled(); cede_yield()) compute_on_the_clock(0, 3 * MS);
    return unused != NULL;
}

static int compute_and_sleep(void *unused)
{
    while (cede_sleep(MS) == 0) compute_on_the_clock(0, 3 * MS);
    return unused != NULL;
}

static int compute_and_block(void *unused)
{
    while (!cede_canceled()) compute_on_the_clock(3 * MS, 3 * MS);
    return unused != NULL;
}

/* cpu-time [WEIGHT]: how far a group's CPU time is from what its tasks read on their threads' clocks. */
static void cpu_time(void)
{
    cede_group_fn *const bodies[] = {compute, compute_and_yield, compute_and_sleep, compute_and_block};
    spin_calibrate();
    loops_start(NULL, side_procs());
    cede_group *group = must_make_group((cede_group_opts){.weight = (uint32_t)argument(0, 100)});
    for (int i = 0; i < side_procs(); i++)
        for (size_t j = 0; j < sizeof bodies / sizeof *bodies; j++)
            MUST(cede_group_go(group, bodies[j], NULL, CEDE_FOREVER));
    cede_sleep(500 * MS);
    cede_group_cancel(group);
    MUST(cede_group_wait(group, CEDE_FOREVER));
    double ratio = (double)cede_group_cpu_time(group) / (double)by_thread_clocks;
    report("ratio=%.4f percent=%.2f", ratio, 100 * fabs(ratio - 1));
}

/* ---- Switches between groups ---- */

static struct {
    cede_mutex lock;
    cede_cond all_arrived;
    long tasks, arrived, round;
    long waits;
} barrier;

/* A yield would not do: a group keeps the P for its slice, however often its tasks yield. */
static int meet_at_barrier(void *unused)
{
    cede_mutex_lock(&barrier.lock);
    while (!cede_canceled()) {
        if (++barrier.arrived == barrier.tasks) {
            barrier.arrived = 0;
            barrier.round++;
            cede_cond_broadcast(&barrier.all_arrived);
            continue;
        }
        for (long round = barrier.round; round == barrier.round; barrier.waits++)
            MUST(cede_cond_wait(&barrier.all_arrived, &barrier.lock, CEDE_FOREVER));
    }
    cede_mutex_unlock(&barrier.lock);
    return unused != NULL;
}

static long waits_at_barrier(void)
{
    cede_mutex_lock(&barrier.lock);
    long waits = barrier.waits;
    cede_mutex_unlock(&barrier.lock);
    return waits;
}

/* group-switch [GROUPS]: each has one task, and all become runnable together. On one P, each wait is a switch. */
static void group_switch(void)
{
    barrier.tasks = argument(2, 2);
    for (long i = 0; i < barrier.tasks; i++)
        MUST(cede_group_go(must_make_group((cede_group_opts){.weight = 100}), meet_at_barrier, NULL, CEDE_FOREVER));
    do cede_sleep(20 * MS);
    while (waits_at_barrier() < barrier.tasks);
    long before = waits_at_barrier();
    int64_t start = measure_now();
    cede_sleep(200 * MS);
    report_time_each(start, waits_at_barrier() - before);
}

/* ---- Other workloads, inside a group ---- */

/* The other group is owed a slice once in 100 s, and the first would otherwise fall in every run. */
static int outlast_first_slices(void *unused)
{
    spin_for(40 * MS);
    return unused != NULL;
}

static int run_workload(void *name)
{
    find_workload(name)->run();
    return 0;
}

/* The other group always has a task waiting, but is owed so little that the time compares with that outside. */
static void run_weighted(char *name)
{
    spin_calibrate();
    struct counter *loops = loops_start(side_tenant(1), side_procs());
    cede_group *group = must_make_group((cede_group_opts){.weight = CEDE_WEIGHT_MAX});
    MUST(cede_group_go(group, outlast_first_slices, NULL, CEDE_FOREVER));
    MUST(cede_group_wait(group, CEDE_FOREVER));
    double before = loops_cpu_time(loops, side_procs());
    MUST(cede_group_go(group, run_workload, name, CEDE_FOREVER));
    MUST(cede_group_wait(group, CEDE_FOREVER));
    report("other_group_ms=%.1f", (loops_cpu_time(loops, side_procs()) - before) / MS);
}

static void weighted_yield(void)
{
    run_weighted("yield");
}

static void weighted_pingpong(void)
{
    run_weighted("pingpong");
}

static void weighted_spawn(void)
{
    run_weighted("spawn");
}

const struct workload weighted_workloads[] = {
    {"cpu-time", cpu_time},
    {"group-switch", group_switch},
    {"weighted-yield", weighted_yield},
    {"weighted-pingpong", weighted_pingpong},
    {"weighted-spawn", weighted_spawn},
    {NULL, NULL},
};
