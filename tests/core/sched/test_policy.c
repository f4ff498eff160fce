/* The scheduling contract, rule by rule, on seeded workloads in virtual time. A failure names its seed, and
 * SIM_SEED=N runs that one alone, printing each run in milliseconds. SIM_TIMES=N runs N times as many. */
#include <stdlib.h>

#include "tests/core/sched/simulator.h"
#include "tests/support.h"

/* With those that run and the few that are free, that is 200 on two Ps. */
#define QUEUED_THREADS_MAX (180 + 6 * procs)

static uint64_t seed, randomness;
static int procs;

#define EXPECT(condition, format, ...)                                                                                 \
    do {                                                                                                               \
        if (!(condition)) fail_msg("SIM_SEED=%lu, %d Ps: " format, seed, procs, __VA_ARGS__);                          \
    } while (0)

static int between(int least, int most)
{
    return least + (int)random_below(&randomness, (uint64_t)(most - least) + 1);
}

/* As likely in each power of two. */
static int64_t scale_between(int64_t least, int64_t most)
{
    int doublings = 63 - __builtin_clzll((uint64_t)(most / least));
    int64_t low = least << between(0, doublings);
    return min64(low + (int64_t)random_below(&randomness, (uint64_t)low), most);
}

/* Every workload without weights or limits is held to the bounded wait as well. */
static void for_each_seed(uint64_t seeds, int procs_max, void (*workload)(void))
{
    const char *only = getenv("SIM_SEED"), *times = getenv("SIM_TIMES");
    if (times) seeds *= strtoull(times, NULL, 10);
    if (test_emulator()) seeds = seeds / 20 + 1;
    for (seed = only ? strtoull(only, NULL, 10) : 1; seeds--; seed++) {
        randomness = seed;
        procs = (int)scale_between(1, procs_max);
        sim_begin(procs, seed);
        sim.prints_runs = only;
        struct share *root = sim.share;
        workload();
        sim_close_waits();
        EXPECT(root->children || sim_worst_wait() <= 1, "a task waited %.2f times five rounds and 50 ms",
               sim_worst_wait());
        sim_end();
        if (only) break;
    }
}

static void run_for(int64_t duration)
{
    sim_run(sim.now + duration);
}

/* ---- Behaviours ---- */

static void end(struct actor *self)
{
    (void)self;
    sim_exit();
}

static void nap(struct actor *self)
{
    sim_sleep(self->pause, self->burst);
}

static void block(struct actor *self)
{
    sim_block_thread(self->pause, self->burst);
}

static void yield(struct actor *self)
{
    sim_yield(self->burst);
}

static void pass_ball(struct actor *self)
{
    sim_wake(self->partner);
    sim_park(self->burst);
}

static void await_ball(struct actor *self)
{
    self->script = pass_ball;
    if (self->partner->task.state == TASK_WAITING) sim_wake(self->partner);
    sim_park(self->burst);
}

static struct actor *start(script *behaviour, int64_t burst, int64_t pause)
{
    struct actor *actor = sim_start(behaviour, burst);
    actor->burst = burst;
    actor->pause = pause;
    return actor;
}

static void start_successor(struct actor *self)
{
    start(start_successor, self->burst, 0);
    sim_exit();
}

static struct actor *start_loop(void)
{
    return start(end, CEDE_FOREVER, 0);
}

static struct actor *start_pair(int64_t burst)
{
    struct actor *first = start(await_ball, burst, 0), *second = start(await_ball, burst, 0);
    first->partner = second;
    second->partner = first;
    return first;
}

/* Sleeps until the next multiple of its period, as the others of its herd do. */
static void wake_with_herd(struct actor *self)
{
    sim_sleep(self->pause - sim.now % self->pause, self->burst);
}

static void start_anything(void)
{
    int64_t burst = scale_between(100 * CEDE_US, 20 * CEDE_MS), pause = scale_between(CEDE_US, 50 * CEDE_MS);
    switch (between(0, 7)) {
    case 0:
        start_loop()->task.traits.movable = between(0, 3) == 0;
        break;
    case 1:
        start(yield, burst, 0);
        break;
    case 2:
        start(block, burst, pause + CEDE_MS);
        break;
    case 3:
        start_pair(burst);
        break;
    case 4:
        start(start_successor, burst, 0);
        break;
    case 5:
        start(wake_with_herd, burst, 100 * CEDE_MS);
        break;
    default:
        start(nap, burst, pause);
    }
}

/* ---- Bounded wait ---- */

static void mix_of_anything(void)
{
    int count = (int)scale_between(2, 40 + 4 * procs);
    for (int i = 0; i < count; i++) {
        start_anything();
        if (between(0, count) < 4) run_for(scale_between(10 * CEDE_US, 20 * CEDE_MS));
    }
    run_for(300 * CEDE_MS + 8 * SIM_TURN * count / procs);
}

TEST(a_wait_is_bounded_in_any_mix, .procs = -1, .seconds = 120)
{
    for_each_seed(1000, SIM_PROCS_MAX, mix_of_anything);
}

static void crowd_in_a_mix(void)
{
    int loops = between(110, 300);
    for (int i = 0; i < loops; i++) start_loop();
    for (int i = between(0, 20); i > 0; i--) start_anything();
    run_for(7 * SIM_TURN * loops / procs);
}

TEST(a_wait_is_bounded_in_a_crowd, .procs = -1)
{
    for_each_seed(60, SIM_PROCS_MAX, crowd_in_a_mix);
}

static void tight_loops(void)
{
    struct actor *loops[100];
    int count = between(2, 100);
    for (int i = 0; i < count; i++) loops[i] = start_loop();
    int64_t round = count * SIM_TURN / procs;
    run_for(5 * round + 100 * CEDE_MS);
    sim_close_waits();
    for (int i = 0; i < count; i++)
        EXPECT(loops[i]->longest_wait <= round + SIM_TURN, "one of %d loops waited %ld us", count,
               loops[i]->longest_wait / CEDE_US);
}

TEST(a_tight_loop_waits_for_one_round_and_a_slice, .procs = -1)
{
    for_each_seed(300, SIM_PROCS_MAX, tight_loops);
}

/* ---- Shares ---- */

static void cheats_beside_loops(void)
{
    struct actor *loop = start_loop(), *cheats[4];
    int loops = between(procs, 12 * procs), count = between(1, 4);
    for (int i = 1; i < loops; i++) start_loop();
    for (int i = 0; i < count; i++) {
        int64_t burst = scale_between(100 * CEDE_US, 12 * CEDE_MS), pause = scale_between(1, 5 * CEDE_MS);
        script *behaviours[] = {nap, nap, block, yield};
        cheats[i] = between(0, 4) ? start(behaviours[between(0, 3)], burst, pause) : start_pair(burst);
    }
    int64_t duration = 60 * SIM_TURN * (loops + count) / procs;
    run_for(duration);
    for (int i = 0; i < count; i++) {
        bool is_light = cheats[i]->burst < CEDE_MS && cheats[i]->cpu_time < duration / 20;
        EXPECT(is_light || cheats[i]->cpu_time <= loop->cpu_time * 6 / 5,
               "a task that runs for %ld us and pauses for %ld ns got %.2f times what one of %d loops got",
               cheats[i]->burst / CEDE_US, cheats[i]->pause, (double)cheats[i]->cpu_time / (double)loop->cpu_time,
               loops);
    }
}

TEST(no_rhythm_gets_a_task_more_than_a_tight_loop, .procs = -1)
{
    for_each_seed(300, 8, cheats_beside_loops);
}

static void flood_beside_loops(void)
{
    struct actor *loops[4 * SIM_PROCS_MAX];
    int count = between((procs + 1) / 2, 4 * procs), kind = between(0, 2);
    for (int i = 0; i < count; i++) loops[i] = start_loop();
    int64_t burst = scale_between(100 * CEDE_US, 900 * CEDE_US);
    for (int i = 0; i < (kind ? 60 : 2) * procs; i++) {
        if (kind == 2)
            start_pair(burst);
        else
            start(kind ? nap : start_successor, burst, 25 * burst);
    }
    int64_t duration = 3 * CEDE_SEC, computed = 0;
    run_for(duration);
    for (int i = 0; i < count; i++) computed += loops[i]->cpu_time;
    /* A pair that only the two of them keep busy is not light, and has the right to a loop's share. */
    if (kind == 2) return;
    EXPECT(computed >= duration * procs / 5, "under a flood of kind %d, %d loops got %.1f%% of the CPU", kind, count,
           100.0 * (double)computed / (double)duration / procs);
}

TEST(tasks_that_compute_keep_a_fifth_under_a_flood, .procs = -1)
{
    for_each_seed(60, 16, flood_beside_loops);
}

/* ---- Promptness ---- */

static struct {
    int all, late;
    int64_t allowed, worst;
} probes;

static void note_probe(struct actor *self)
{
    probes.all++;
    probes.late += self->last_wait > probes.allowed;
    probes.worst = max64(probes.worst, self->last_wait);
}

static void tick(struct actor *self)
{
    note_probe(self);
    nap(self);
}

static void compute_when_all_wake(struct actor *self)
{
    if (--self->count == 0) self->script = end;
    sim_sleep(self->pause - sim.now % self->pause, self->count ? 5 * CEDE_US : self->burst);
}

/* Some herds have a record of quick runs, and so look light themselves. */
static void ticker_beside_herd(void)
{
    start(tick, 10 * CEDE_US, CEDE_MS);
    run_for(100 * CEDE_MS);
    probes.all = probes.late = 0;
    probes.allowed = 10 * CEDE_MS;
    probes.worst = 0;
    int count = between(200, 1000), quick_runs = between(0, 3) ? 1 : 6;
    for (int i = 0; i < count; i++) {
        struct actor *member = start(compute_when_all_wake, 30 * CEDE_MS, 100 * CEDE_MS);
        member->compute = 5 * CEDE_US;
        member->count = quick_runs;
    }
    while (sim.alive > 1) run_for(100 * CEDE_MS);
    EXPECT(probes.late * 100 <= probes.all, "%d of %d ticks were over 10 ms late", probes.late, probes.all);
    EXPECT(quick_runs > 1 || probes.worst <= 10 * CEDE_MS, "a tick was %ld us late", probes.worst / CEDE_US);
    EXPECT(sim.threads_peak <= QUEUED_THREADS_MAX, "%d jobs took %d threads", count, sim.threads_peak);
}

TEST(a_light_task_is_prompt_beside_a_herd, .procs = -1)
{
    for_each_seed(40, SIM_PROCS_MAX, ticker_beside_herd);
}

static void ticker_in_a_mix(void)
{
    start(tick, 10 * CEDE_US, CEDE_MS);
    run_for(20 * CEDE_MS);
    probes.all = probes.late = 0;
    probes.allowed = 10 * CEDE_MS;
    mix_of_anything();
    EXPECT(probes.late * 100 <= probes.all, "%d of %d ticks were over 10 ms late", probes.late, probes.all);
}

TEST(a_light_task_is_prompt_in_any_mix, .procs = -1)
{
    for_each_seed(300, 16, ticker_in_a_mix);
}

/* The pairs look light too, until a sample falls on them. */
static void ticker_beside_quick_pairs(void)
{
    start(tick, 10 * CEDE_US, CEDE_MS);
    run_for(20 * CEDE_MS);
    probes.worst = 0;
    for (int i = between(2, 20) * procs; i > 0; i--) start_pair(scale_between(2 * CEDE_US, 20 * CEDE_US));
    run_for(300 * CEDE_MS);
    EXPECT(probes.worst <= 10 * CEDE_MS, "a tick was %ld us late", probes.worst / CEDE_US);
}

TEST(a_light_task_is_prompt_beside_pairs_that_wake_each_other, .procs = -1)
{
    for_each_seed(40, 8, ticker_beside_quick_pairs);
}

static void probe(struct actor *self)
{
    note_probe(self);
    sim_exit();
}

/* Starts its count of long jobs, in one burst or a millisecond apart, and then a quick task now and then. */
static void accept_requests(struct actor *self)
{
    if (self->count <= 0) {
        start(probe, 20 * CEDE_US, 0);
        sim_sleep(20 * CEDE_MS, self->burst);
        return;
    }
    do start(end, CEDE_SEC, 0);
    while (--self->count && !self->pause);
    sim_sleep(self->count ? self->pause : 2 * CEDE_MS, self->burst);
}

static void newcomers_behind_a_backlog(void)
{
    probes.all = probes.late = 0;
    probes.allowed = 50 * CEDE_MS;
    int jobs = between(100, 600), kind = between(0, 2);
    if (kind) {
        start(accept_requests, 10 * CEDE_US, kind == 1 ? 0 : CEDE_MS)->count = jobs;
        run_for(4 * CEDE_SEC);
    } else {
        for (int i = 0; i < jobs; i++) start(end, CEDE_SEC, 0);
        for (int i = 0; i < 200; i++) {
            run_for(scale_between(CEDE_MS, 40 * CEDE_MS));
            start(probe, 20 * CEDE_US, 0);
        }
        run_for(50 * CEDE_MS);
        EXPECT(probes.all == 200, "%d of 200 quick tasks have run", probes.all);
    }
    EXPECT(probes.all >= 100 && probes.late * 100 <= probes.all, "behind %d jobs of kind %d, %d of %d were late", jobs,
           kind, probes.late, probes.all);
}

TEST(a_new_task_does_not_wait_behind_a_backlog, .procs = -1)
{
    for_each_seed(100, SIM_PROCS_MAX, newcomers_behind_a_backlog);
}

/* ---- Threads and stacks ---- */

static void start_job_and_end(struct actor *self)
{
    start(end, self->pause, 0);
    sim_exit();
}

static void start_next_job_and_compute(struct actor *self)
{
    if (self->count) start(start_next_job_and_compute, 5 * CEDE_US, self->pause)->count = self->count - 1;
    self->script = end;
    sim_continue(self->pause);
}

static void sleep_and_compute(struct actor *self)
{
    self->script = end;
    sim_sleep(self->count * 100 * CEDE_US, self->pause);
}

static void many_jobs(void)
{
    enum { JOBS = 2000 };
    int64_t length = between(15, 36) * CEDE_MS;
    int kind = between(0, 4);
    for (int i = 0; i < JOBS; i++) {
        if (kind == 0 || kind == 1) start(end, length, 0);
        if (kind == 1) run_for(500 * CEDE_US / procs);
        if (kind == 2) start(start_job_and_end, 5 * CEDE_US, length);
        if (kind == 3) start(sleep_and_compute, 5 * CEDE_US, length)->count = 1 + i / procs;
    }
    if (kind == 4) start(start_next_job_and_compute, 5 * CEDE_US, length)->count = JOBS;
    sim_run(CEDE_FOREVER);
    EXPECT(sim.threads_peak <= QUEUED_THREADS_MAX, "jobs of %ld ms and kind %d took %d threads", length / CEDE_MS, kind,
           sim.threads_peak);
}

TEST(jobs_of_a_few_slices_take_few_threads_however_they_start, .procs = -1)
{
    for_each_seed(40, SIM_PROCS_MAX, many_jobs);
}

/* `kind` is the depth, and `count` the children that have not ended. */
static void fork_and_join(struct actor *self)
{
    if (!self->kind) {
        if (self->partner && --self->partner->count == 0) sim_wake(self->partner);
        sim_exit();
        return;
    }
    for (self->count = 0; self->count < 2; self->count++) {
        struct actor *child = start(fork_and_join, self->kind == 1 ? self->burst : 100, 0);
        child->burst = self->burst;
        child->kind = self->kind - 1;
        child->partner = self;
    }
    self->kind = 0;
    sim_park(100);
}

/* It takes as long as one of depth 22 with leaves of 5 us. */
static void tree(void)
{
    if (between(0, 1)) start(nap, 10 * CEDE_US, CEDE_MS);
    size_t others = sim.alive;
    start(fork_and_join, 80 * CEDE_US, 0)->kind = 18;
    while (sim.alive > others) run_for(100 * CEDE_MS);
    EXPECT(sim.stacks_peak <= 7500, "the tree took %zu stacks", sim.stacks_peak);
}

TEST(fork_join_work_takes_few_stacks, .procs = -1)
{
    for_each_seed(12, 16, tree);
}

/* A slice often ends after one of these light tasks, before the newcomer that was given the same slice has run. */
static void newcomers_beside_a_tree_and_light_tasks(void)
{
    enum { PROBES = 300 };
    int64_t burst = scale_between(200 * CEDE_US, 800 * CEDE_US);
    for (int i = between(2, 8) * procs; i > 0; i--) start(nap, burst, 30 * burst + i * CEDE_US);
    run_for(300 * CEDE_MS);
    start(fork_and_join, 400 * CEDE_US, 0)->kind = 24;
    probes.all = probes.late = 0;
    probes.allowed = 50 * CEDE_MS;
    for (int i = 0; i < PROBES; i++) {
        run_for(scale_between(2 * CEDE_MS, 10 * CEDE_MS));
        start(probe, 20 * CEDE_US, 0);
    }
    run_for(probes.allowed);
    EXPECT(probes.all == PROBES && !probes.late, "%d of %d quick tasks were late", PROBES - probes.all + probes.late,
           PROBES);
}

TEST(a_new_task_that_a_slice_did_not_reach_keeps_its_place, .procs = -1)
{
    for_each_seed(20, 8, newcomers_beside_a_tree_and_light_tasks);
}

/* ---- Weights and limits ---- */

/* One that wants every P all the time. Beside its loops, its tasks do anything. */
static struct share *start_tenant(struct share *parent, uint32_t weight, double cpus)
{
    sim.share = sim_new_share(parent, weight, cpus);
    for (int i = procs + (between(0, 1) ? 0 : between(0, 150)); i > 0; i--) start_loop();
    for (int i = between(0, 2) * between(0, 10); i > 0; i--) start_anything();
    return sim.share;
}

static void expect_split(struct share *first, struct share *second, double ratio, int64_t duration)
{
    int64_t got = -sim_cpu_time(first), other = -sim_cpu_time(second);
    run_for(duration);
    got += sim_cpu_time(first);
    other += sim_cpu_time(second);
    double percent = 100.0 * (double)got / (double)(got + other), due = 100 * ratio / (ratio + 1);
    EXPECT(percent > due - 2 && percent < due + 2, "a share got %.1f%%, not %.1f%%", percent, due);
}

static void two_tenants(void)
{
    uint32_t ratio = (uint32_t[]){1, 3, 100}[between(0, 2)], weight = (uint32_t)scale_between(1, 100);
    struct share *heavier = start_tenant(NULL, ratio * weight, 0);
    run_for(scale_between(CEDE_US, CEDE_SEC)); /* which the other does not get back */
    expect_split(heavier, start_tenant(NULL, weight, 0), ratio, 2 * CEDE_SEC);
}

TEST(tenants_share_by_weight_whatever_their_tasks_do, .procs = -1, .seconds = 120)
{
    for_each_seed(200, SIM_PROCS_MAX, two_tenants);
}

static void nested_tenants(void)
{
    struct share *beside = start_tenant(NULL, 100, 0), *outer = sim_new_share(NULL, 100, 0), *inner = outer;
    for (int depth = between(0, 20); depth > 0; depth--) inner = sim_new_share(inner, CEDE_WEIGHT_MAX, 0);
    struct share *first = start_tenant(inner, 3, 0), *second = start_tenant(inner, 1, 0);
    expect_split(outer, beside, 1, 2 * CEDE_SEC);
    expect_split(first, second, 3, 4 * CEDE_SEC);
}

TEST(nesting_divides_a_share_and_gains_nothing, .procs = -1)
{
    for_each_seed(40, 16, nested_tenants);
}

static void limited_tenant(void)
{
    double cpus = procs * between(2, 45) / 100.0;
    bool is_alone = between(0, 1);
    if (!is_alone) start_tenant(NULL, 100, 0);
    struct share *limited = start_tenant(NULL, 100, cpus);
    for (int64_t began = sim.now, before = 0; sim.now - began < 4 * CEDE_SEC; before = sim_cpu_time(limited)) {
        run_for(200 * CEDE_MS);
        double burst = (double)(sim_cpu_time(limited) - before) - cpus * 200 * CEDE_MS;
        EXPECT(burst <= 3.0 * SIM_SLICE * procs, "a burst of %.1f ms past a limit of %.2f", burst / 1e6, cpus);
    }
    double got = (double)sim_cpu_time(limited) / (4.0 * CEDE_SEC);
    EXPECT(got > cpus - 0.02 * procs && got < cpus + 0.02 * procs, "%.3f CPUs under a limit of %.3f", got, cpus);
}

TEST(a_limit_is_reached_and_passed_by_a_few_slices_at_most, .procs = -1)
{
    for_each_seed(60, 16, limited_tenant);
}

static void ticker_beside_tenants(void)
{
    for (int i = between(1, 8); i > 0; i--) start_tenant(NULL, 100, 0);
    sim.share = sim_new_share(NULL, 100, 0);
    probes.all = probes.late = 0;
    probes.allowed = 2 * CEDE_MS;
    start(tick, 10 * CEDE_US, CEDE_MS);
    run_for(CEDE_SEC);
    EXPECT(probes.all > 300 && probes.late * 100 <= probes.all, "%d of %d ticks were late", probes.late, probes.all);
}

TEST(a_tenant_that_is_owed_cpu_runs_at_once, .procs = -1)
{
    for_each_seed(60, 16, ticker_beside_tenants);
}
