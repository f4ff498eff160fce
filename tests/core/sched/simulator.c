#include "tests/core/sched/simulator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support.h"

enum { TIMED_SWITCHES = 32, PEAKS_MAX = 1 << 16 };

struct sim_p {
    struct runq runq;
    struct slice slice;
    struct run run;
    struct actor *actor;
    bool must_end_slice, has_ticked, run_is_timed;
    bool run_is_described; /* by the policy, for the first task of a slice, or else at sysmon's tick */
    int timed_switches;
    int64_t computed_until, billed_until, metered_until;
    int64_t signal_at; /* CEDE_FOREVER if none is on its way */
};

struct sim_counts sim;

static struct world {
    struct share_tree shares;
    struct sim_p ps[SIM_PROCS_MAX], *current;
    uint64_t random, last_id;
    int64_t next_tick;
    struct actor *actors, **sleepers;
    size_t sleeper_count, runnable, stacks;
    double worst_wait;
    unsigned last_preempted;
    /* The most tasks that have been runnable since a time: falling counts, each with when it last held. */
    struct peak {
        int64_t until;
        size_t count;
    } peaks[PEAKS_MAX];
    size_t peak_count;
} world;

#define FOR_EACH_SIM_P(p) for (struct sim_p *p = world.ps; p < world.ps + world.shares.settings.procs; p++) // NOLINT

static struct actor *actor_of(struct task *task)
{
    return CONTAINER_OF(task, struct actor, task);
}

static struct policy *policy_of(struct sim_p *p)
{
    return &p->runq.share->policy;
}

/* ---- All that the run queues' inline code refers to. The policy itself links with nothing. ---- */

void lock_acquire_contended(struct lock *lock)
{
    fail_msg("the lock at %p is taken twice", (void *)lock);
}

void lock_note_acquired(struct lock *lock, enum lock_rank rank)
{
    assert_true(lock_is_held(lock) && rank == RANK_RUNQ);
}

void lock_note_released(struct lock *lock)
{
    assert_true(lock_is_held(lock));
}

void os_futex_wake(atomic_uint *word)
{
    fail_msg("nobody sleeps on %p", (void *)word);
}

void report_fatal(const char *format, ...)
{
    fail_msg("%s", format);
    abort();
}

/* ---- Judging waits ---- */

static void change_runnable(int by)
{
    if (by < 0) {
        while (world.peak_count && world.peaks[world.peak_count - 1].count <= world.runnable) world.peak_count--;
        assert_true(world.peak_count < PEAKS_MAX);
        world.peaks[world.peak_count++] = (struct peak){sim.now, world.runnable};
    }
    world.runnable += by;
}

static size_t most_runnable_since(int64_t since)
{
    size_t low = 0, high = world.peak_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (world.peaks[middle].until < since)
            low = middle + 1;
        else
            high = middle;
    }
    return low < world.peak_count && world.peaks[low].count > world.runnable ? world.peaks[low].count : world.runnable;
}

static void end_wait(struct actor *actor)
{
    int64_t wait = actor->last_wait = sim.now - actor->runnable_since;
    actor->longest_wait = max64(actor->longest_wait, wait);
    if (wait < 10 * CEDE_MS) return;
    size_t runnable = most_runnable_since(actor->runnable_since);
    double part = (double)wait / (5.0 * (double)runnable * SIM_TURN / world.shares.settings.procs + 50 * CEDE_MS);
    if (part > world.worst_wait) world.worst_wait = part;
}

static bool is_queued(struct actor *actor)
{
    enum task_state state = actor->task.state;
    return state == TASK_NEW || state == TASK_RUNNABLE || state == TASK_PREEMPTED;
}

void sim_close_waits(void)
{
    for (struct actor *actor = world.actors; actor; actor = actor->next_actor)
        if (is_queued(actor)) end_wait(actor);
}

double sim_worst_wait(void)
{
    return world.worst_wait;
}

/* ---- Sleepers, in a binary heap ---- */

static void add_sleeper(struct actor *actor)
{
    size_t at = world.sleeper_count++;
    if ((at & (at - 1)) == 0) world.sleepers = reallocarray(world.sleepers, 2 * at + 1, sizeof(struct actor *));
    assert_non_null(world.sleepers);
    for (; at && world.sleepers[(at - 1) / 2]->wakes_at > actor->wakes_at; at = (at - 1) / 2)
        world.sleepers[at] = world.sleepers[(at - 1) / 2];
    world.sleepers[at] = actor;
}

static struct actor *take_sleeper(void)
{
    struct actor **heap = world.sleepers, *first = heap[0], *last = heap[--world.sleeper_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < world.sleeper_count; at = child) {
        child += child + 1 < world.sleeper_count && heap[child + 1]->wakes_at < heap[child]->wakes_at;
        if (heap[child]->wakes_at >= last->wakes_at) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* ---- What the scheduler does ---- */

static void catch_up(struct sim_p *p)
{
    if (p->actor) {
        p->actor->compute -= sim.now - p->computed_until;
        p->actor->cpu_time += sim.now - p->computed_until;
    }
    p->computed_until = sim.now;
}

static void bill(struct sim_p *p)
{
    int64_t used = sim.now - p->billed_until;
    p->billed_until = sim.now;
    if (!used) return;
    policy_charge(policy_of(p), &p->slice, used);
    share_charge(&world.shares, p->runq.share, NULL, used, sim.now);
}

static void charge(struct sim_p *p, enum measure measure)
{
    account_charge(&p->actor->task, sim.now - p->metered_until, p->run_is_timed ? measure : MEASURE_SAMPLED,
                   policy_earnings(policy_of(p), sim.now));
    p->metered_until = sim.now;
}

static void print_run(struct sim_p *p)
{
    struct policy *policy = policy_of(p);
    printf("%9.3f P%d: task %lu, grade %d, waited %.1f; lane %d%s, for %.1f; owed %.1f %.1f; queues",
           (double)sim.now / 1e6, (int)(p - world.ps), p->actor->task.id, p->actor->task.grade,
           (double)p->actor->last_wait / 1e6, p->slice.lane, p->slice.is_guaranteed ? " guaranteed" : "",
           (double)p->run.length / 1e6, (double)policy->lanes[LANE_PREEMPTED].owed / 1e6,
           (double)policy->lanes[LANE_BACKLOG].owed / 1e6);
    for (enum queue queue = 0; queue < QUEUES; queue++) printf(" %zu", list_count(&policy->queues[queue]));
    printf("; threads %d\n", policy->threads);
    (void)fflush(stdout);
}

static void begin_run(struct sim_p *p, struct task *task)
{
    struct actor *actor = p->actor = actor_of(task);
    if (task->state == TASK_NEW && ++world.stacks > sim.stacks_peak) sim.stacks_peak = world.stacks;
    task->state = TASK_RUNNING;
    end_wait(actor);
    if (sim.prints_runs) print_run(p);
    p->computed_until = sim.now;
    p->signal_at = CEDE_FOREVER;
}

static void leave_share(struct sim_p *p)
{
    p->runq.share->slices--;
    share_update(&world.shares, p->runq.share, sim.now);
}

static void end_slice(struct sim_p *p)
{
    if (!p->slice.lane) return;
    bill(p);
    policy_end_slice(policy_of(p), &p->slice, &p->runq, sim.now);
    leave_share(p);
}

/* With no share, it is an empty slice of the root's. */
static struct task *begin_slice(struct sim_p *p, struct share *share, bool is_empty)
{
    struct task *task = NULL;
    p->runq.share = share ? share : &world.shares.root;
    p->runq.share->slices++;
    if (share && !is_empty)
        task = policy_begin_slice(policy_of(p), &p->slice, &p->run, &p->runq, false, sim.now);
    else
        policy_begin_empty_slice(policy_of(p), &p->slice, &p->run, sim.now);
    share_update(&world.shares, p->runq.share, sim.now);
    p->billed_until = sim.now;
    return task;
}

static bool steal(struct sim_p *thief)
{
    FOR_EACH_SIM_P(p)
    {
        struct runq *q = &p->runq;
        if (p == thief || !runq_length(q)) continue;
        if (q->share != thief->runq.share) {
            end_slice(thief);
            begin_slice(thief, q->share, true);
        }
        runq_steal_half(q, &thief->runq, true);
        return true;
    }
    return false;
}

/* The slow path between two tasks. The P is idle afterwards if there is nothing to do. */
static void schedule(struct sim_p *p)
{
    if (p->has_ticked) {
        p->timed_switches = TIMED_SWITCHES;
        runq_tick(&p->runq);
    }
    p->has_ticked = p->run_is_described = false;
    struct task *task = p->must_end_slice || !p->slice.lane ? NULL : runq_pop(&p->runq, NULL);
    if (!task) {
        end_slice(p);
        task = begin_slice(p, shares_pick(&world.shares, false), false);
        p->run_is_described = true;
    }
    if (!task && (runq_length(&p->runq) || steal(p))) task = runq_pop(&p->runq, NULL);
    p->must_end_slice = p->slice.ends_at <= sim.now;
    p->run_is_timed = true;
    p->metered_until = sim.now;
    if (task)
        begin_run(p, task);
    else
        end_slice(p);
}

static void start_idle_ps(void)
{
    FOR_EACH_SIM_P(p)
    {
        if (p->actor) continue;
        schedule(p);
        if (!p->actor) return;
    }
}

static void preempt(struct sim_p *p, bool keeps_thread)
{
    struct actor *actor = p->actor;
    catch_up(p);
    charge(p, MEASURE_PART);
    bill(p);
    actor->task.state = TASK_PREEMPTED;
    actor->runnable_since = sim.now;
    policy_set_keeps_thread(policy_of(p), &actor->task, keeps_thread);
    policy_stop_run(policy_of(p), &p->slice, &p->run, &p->runq, &actor->task, STOP_PREEMPTED, sim.now);
    leave_share(p);
    if (world.shares.queued_threads > sim.threads_peak) sim.threads_peak = world.shares.queued_threads;
    p->actor = NULL;
    schedule(p);
}

static int64_t preempt_at(struct sim_p *p)
{
    if (!p->run_is_described) p->run = (struct run){.began = sim.now, .length = SIM_SLICE};
    p->run_is_described = true;
    return share_preempt_at(p->runq.share, &p->slice, &p->run, &p->runq, sim.now);
}

static void serve_urgent(void)
{

    FOR_EACH_SIM_P(p)
    if (!p->actor) return;
    for (int i = 0; i < world.shares.settings.procs; i++) {
        struct sim_p *p = &world.ps[(world.last_preempted = (world.last_preempted + 1) % world.shares.settings.procs)];
        if (p == world.current || preempt_at(p) > sim.now) continue;
        preempt(p, !p->actor->task.traits.movable);
        return;
    }
    FOR_EACH_SIM_P(p) p->must_end_slice |= share_should_switch(p->runq.share, &p->slice, false, sim.now);
}

static void sysmon_tick(void)
{
    world.next_tick = sim.now + 875 * CEDE_US + (int64_t)random_below(&world.random, 250 * CEDE_US);
    shares_review(&world.shares, sim.now);
    FOR_EACH_SIM_P(p)
    {
        if (!p->actor) continue;
        bill(p);
        p->has_ticked = true;
        p->must_end_slice |= share_should_switch(p->runq.share, &p->slice, true, sim.now);
        bool is_throttled = share_is_throttled(p->runq.share);
        int64_t due = preempt_at(p), end = is_throttled ? sim.now : p->run.began + p->run.length;
        if (!is_throttled && !shares_have_work(&world.shares) && !runq_length(&p->runq)) continue;
        bool movable = p->actor->task.traits.movable;
        if (due <= sim.now || (end <= sim.now && movable))
            preempt(p, !movable);
        else if (end <= sim.now)
            p->signal_at = min64(p->signal_at, sim.now - sim.now % SIM_TICK + SIM_TICK);
        else
            world.next_tick = min64(world.next_tick, min64(due, end));
    }
}

/* ---- What scripts do ---- */

static void make_runnable(struct actor *actor, enum task_state state)
{
    actor->task.state = state;
    actor->runnable_since = sim.now;
    change_runnable(1);
}

struct actor *sim_start(script *script, int64_t compute)
{
    struct actor *actor = calloc(1, sizeof *actor);
    assert_non_null(actor);
    *actor = (struct actor){.script = script, .compute = compute, .next_actor = world.actors, .link = &world.actors};
    actor->share = world.current ? world.current->runq.share : sim.share;
    actor->task.fiber = &actor->fiber;
    actor->task.id = ++world.last_id;
    if (world.actors) world.actors->link = &actor->next_actor;
    world.actors = actor;
    sim.alive++;
    make_runnable(actor, TASK_NEW);
    if (world.current)
        list_push(&world.current->runq.born, &actor->task);
    else
        share_add(&world.shares, actor->share, &actor->task, sim.now);
    return actor;
}

void sim_wake(struct actor *parked)
{
    make_runnable(parked, TASK_RUNNABLE);
    if (task_grade(&parked->task) != GRADE_SPENT) {
        runq_push_next(&world.current->runq, &parked->task);
        return;
    }
    if (share_add(&world.shares, parked->share, &parked->task, sim.now)) serve_urgent();
}

void sim_continue(int64_t compute)
{
    world.current->actor->compute = compute;
}

/* Says whether the next task may be switched to directly. */
static bool end_run(struct sim_p *p, enum task_state state, int64_t compute)
{
    p->actor->compute = compute;
    p->actor->task.state = state;
    if (p->run_is_timed || p->has_ticked || p->must_end_slice) charge(p, MEASURE_RUN);
    p->run_is_timed = p->run_is_timed && p->timed_switches-- > 0;
    p->run_is_described = false;
    p->actor = NULL;
    return !p->has_ticked && !p->must_end_slice;
}

static void switch_to_next(struct sim_p *p, bool directly)
{
    struct task *next = directly ? runq_pop(&p->runq, NULL) : NULL;
    if (next)
        begin_run(p, next);
    else
        schedule(p);
}

static void stop_running(enum task_state state, int64_t compute)
{
    change_runnable(-1);
    switch_to_next(world.current, end_run(world.current, state, compute));
}

void sim_park(int64_t compute)
{
    stop_running(TASK_WAITING, compute);
}

void sim_sleep(int64_t duration, int64_t compute)
{
    world.current->actor->wakes_at = sim.now + duration;
    add_sleeper(world.current->actor);
    sim_park(compute);
}

void sim_block_thread(int64_t duration, int64_t compute)
{
    world.current->actor->wakes_at = sim.now + duration;
    add_sleeper(world.current->actor);
    world.current->must_end_slice = true;
    stop_running(TASK_WITHOUT_P, compute);
}

void sim_yield(int64_t compute)
{
    struct sim_p *p = world.current;
    struct actor *self = p->actor;
    self->runnable_since = sim.now;
    if (policy_count(policy_of(p)))
        policy_add_last(policy_of(p), &self->task);
    else
        runq_append_last(&p->runq, &self->task);
    share_update(&world.shares, self->share, sim.now);
    switch_to_next(p, end_run(p, TASK_RUNNABLE, compute));
}

static void free_actor(struct actor *actor)
{
    *actor->link = actor->next_actor;
    if (actor->next_actor) actor->next_actor->link = actor->link;
    sim.alive--;
    free(actor);
}

void sim_exit(void)
{
    struct actor *self = world.current->actor;
    world.stacks--;
    stop_running(TASK_FREE, 0);
    free_actor(self);
}

/* ---- Time ---- */

static void wake_sleepers(void)
{
    bool may_preempt = false;
    while (world.sleeper_count && world.sleepers[0]->wakes_at <= sim.now) {
        struct actor *actor = take_sleeper();
        policy_set_keeps_thread(&actor->share->policy, &actor->task, actor->task.state == TASK_WITHOUT_P);
        make_runnable(actor, TASK_RUNNABLE);
        may_preempt |= share_add(&world.shares, actor->share, &actor->task, sim.now);
    }
    if (may_preempt) serve_urgent();
}

static int64_t next_event_of(struct sim_p *p)
{
    return p->actor ? min64(p->signal_at, add_saturating(p->computed_until, p->actor->compute)) : CEDE_FOREVER;
}

static void step(int64_t until)
{
    struct sim_p *first = world.ps;
    FOR_EACH_SIM_P(p)
    if (next_event_of(p) < next_event_of(first)) first = p;
    int64_t wake = world.sleeper_count ? world.sleepers[0]->wakes_at : CEDE_FOREVER;
    sim.now = min64(min64(until, next_event_of(first)), min64(wake, world.next_tick));
    if (sim.now == wake) {
        wake_sleepers();
    } else if (sim.now == world.next_tick) {
        sysmon_tick();
    } else if (first->actor && sim.now == first->signal_at) {
        preempt(first, true);
    } else if (sim.now == next_event_of(first)) {
        catch_up(world.current = first);
        first->actor->script(first->actor);
        world.current = NULL;
    }
    start_idle_ps();
}

void sim_run(int64_t until)
{
    serve_urgent();
    start_idle_ps();
    while (sim.alive && sim.now < until) step(until);
    FOR_EACH_SIM_P(p) catch_up(p);
}

void sim_begin(int procs, uint64_t seed)
{
    memset(&world, 0, offsetof(struct world, peaks));
    world.peak_count = 0;
    world.shares.settings = (struct policy_settings){SIM_SLICE, SIM_TICK, procs};
    world.shares.threads_max = INT_MAX;
    shares_init(&world.shares);
    FOR_EACH_SIM_P(p) p->runq.share = &world.shares.root;
    world.random = seed;
    sim = (struct sim_counts){.now = CEDE_SEC + (int64_t)random_below(&world.random, SIM_TICK),
                              .share = &world.shares.root};
    world.next_tick = sim.now;
}

struct share *sim_new_share(struct share *parent, uint32_t weight, double cpus)
{
    struct share *share = calloc(1, sizeof *share);
    assert_non_null(share);
    share_place(&world.shares, share, parent ? parent : &world.shares.root, weight, sim.now);
    if (cpus > 0) share_set_limit(&world.shares, share, (int64_t)(cpus * LIMIT_OF_ONE_CPU), sim.now);
    return share;
}

int64_t sim_cpu_time(struct share *share)
{
    FOR_EACH_SIM_P(p) if (p->slice.lane) bill(p);
    return share->whole.cpu_time;
}

void sim_end(void)
{
    for (struct share *share = LIST_FIRST(&world.shares.others), *next; share; share = next) {
        next = LIST_NEXT(share, in_tree);
        free(share);
    }
    for (struct actor *actor = world.actors, *next; actor; actor = next) {
        next = actor->next_actor;
        free(actor);
    }
    free(world.sleepers);
}
