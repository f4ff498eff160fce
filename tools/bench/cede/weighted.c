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

static _Atomic(void *) last_to_run;
static atomic_long switches;

/* A yield that comes straight back is no switch. The count is exact only on one P. */
static int yield_and_count(void *group)
{
    for (;; cede_yield()) {
        if (atomic_load_explicit(&last_to_run, memory_order_relaxed) == group) continue;
        atomic_store_explicit(&last_to_run, group, memory_order_relaxed);
        atomic_store_explicit(&switches, atomic_load_explicit(&switches, memory_order_relaxed) + 1,
                              memory_order_relaxed);
    }
    return 0;
}

/* group-switch [GROUPS]: each has one task, which yields. */
static void group_switch(void)
{
    for (long left = argument(2, 2); left; left--) {
        cede_group *group = must_make_group((cede_group_opts){.weight = 100});
        MUST(cede_group_go(group, yield_and_count, group, CEDE_FOREVER));
    }
    cede_sleep(50 * MS);
    long before = switches;
    int64_t start = measure_now();
    cede_sleep(200 * MS);
    report_time_each(start, switches - before);
}

/* ---- Other workloads, inside a group ---- */

static int run_workload(void *name)
{
    find_workload(name)->run();
    return 0;
}

/* The other group always has a task waiting, but is owed so little that the time compares with that outside. */
static void run_weighted(char *name)
{
    loops_start(side_tenant(1), side_procs());
    cede_sleep(20 * MS);
    cede_group *group = must_make_group((cede_group_opts){.weight = CEDE_WEIGHT_MAX});
    MUST(cede_group_go(group, run_workload, name, CEDE_FOREVER));
    MUST(cede_group_wait(group, CEDE_FOREVER));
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
