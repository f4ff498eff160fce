/* Weights and limits on the real runtime. Shares are compared in CPU time, within one run, so load changes none. The
 * simulator holds them to 2 points; here the bounds only tell a share from what its tasks would get without one. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/reports.h"
#include "tests/tenants.h"

/* The percentage that the first gets of the next `total` that the two use. */
static int percent_of_first(cede_group *first, cede_group *second, int64_t total)
{
    int64_t first_before = cede_group_cpu_time(first), second_before = cede_group_cpu_time(second), got, other;
    EVENTUALLY((got = cede_group_cpu_time(first) - first_before, other = cede_group_cpu_time(second) - second_before,
                got + other >= total));
    return (int)(100 * got / (got + other));
}

static void expect_percent(cede_group *first, cede_group *second, int percent)
{
    percent_of_first(first, second, 100 * CEDE_MS);
    assert_in_range(percent_of_first(first, second, 600 * CEDE_MS), percent - 12, percent + 12);
}

static cede_group *tenant_with_loops(uint32_t weight, int loops)
{
    cede_group *tenant = NEW_GROUP(.weight = weight);
    start_in(tenant, loops, loop_until_canceled, NULL);
    return tenant;
}

/* ---- Weights ---- */

TEST(groups_share_by_weight_and_follow_a_change, .procs = 1, .also_movable = true)
{
    cede_group *first = tenant_with_loops(300, 2), *second = tenant_with_loops(100, 12);
    expect_percent(first, second, 75);
    assert_int_equal(cede_group_set_weight(second, 900), 0);
    expect_percent(first, second, 25);
    cede_group_free(first);
    cede_group_free(second);
}

TEST(a_group_can_be_given_a_weight_while_its_tasks_run_and_lose_it, .procs = 1)
{
    cede_group *few = tenant_with_loops(0, 2), *many = tenant_with_loops(0, 10);
    expect_percent(few, many, 17);
    assert_int_equal(cede_group_set_weight(few, 100), 0);
    expect_percent(few, many, 50);
    assert_int_equal(cede_group_set_weight(few, 0), 0);
    expect_percent(few, many, 17);
}

static atomic_bool stop;

static void loop_until_stopped(void *unused)
{
    (void)unused;
    while (!stop) continue;
}

static int yield_often(void *unused)
{
    for (; !cede_canceled(); cede_yield()) compute_for(100 * CEDE_US);
    return unused != NULL;
}

static int nap_often(void *unused)
{
    while (cede_sleep(10 * CEDE_US) == 0) compute_for(300 * CEDE_US);
    return unused != NULL;
}

static int start_strays(void *unused)
{
    return cede_go(loop_until_stopped, unused);
}

static void start_successor(void *unused)
{
    compute_for(50 * CEDE_US);
    if (!stop) assert_int_equal(cede_go(start_successor, unused), 0);
}

static int start_chain(void *unused)
{
    return cede_go(start_successor, unused);
}

static int loop_in_group_until_stopped(void *unused)
{
    loop_until_stopped(unused);
    return 0;
}

/* The loops end by themselves, since this task gets next to no CPU beside them. */
static int nest_a_heavier_group(void *unused)
{
    cede_shield_begin();
    cede_group *inner = NEW_GROUP(.weight = CEDE_WEIGHT_MAX);
    start_in(inner, 1, loop_in_group_until_stopped, NULL);
    cede_shield_end();
    cede_sleep(PATIENCE);
    cede_group_free(inner);
    return unused != NULL;
}

#define TRICK(trick)                                                                                                   \
    TEST(a_tenant_gains_nothing_when_its_tasks_##trick)                                                                \
    {                                                                                                                  \
        if (cede_maxprocs(0) > cede_numcpu()) cede_maxprocs(cede_numcpu());                                            \
        cede_group *honest = tenant_with_loops(100, 2 * cede_maxprocs(0)), *other = NEW_GROUP(.weight = 100);          \
        start_in(other, 12, trick, NULL);                                                                              \
        expect_percent(honest, other, 50);                                                                             \
        stop = true;                                                                                                   \
        cede_group_free(other);                                                                                        \
        cede_group_free(honest);                                                                                       \
    }

TRICK(yield_often)
TRICK(nap_often)
TRICK(start_strays)
TRICK(start_chain)
TRICK(nest_a_heavier_group)

TEST(weights_nest, .procs = 1)
{
    cede_group *outer = NEW_GROUP(.weight = 100), *beside = tenant_with_loops(100, 2);
    cede_group *first = NEW_GROUP(.weight = 3, .parent = outer), *second = NEW_GROUP(.weight = 1, .parent = outer);
    start_in(first, 1, loop_until_canceled, NULL);
    start_in(second, 5, loop_until_canceled, NULL);
    expect_percent(outer, beside, 50);
    expect_percent(first, second, 75);

    cede_group_free(outer);
    assert_int_equal(cede_group_wait(first, patient_deadline()), 0);
    assert_int_equal(cede_group_go(first, loop_until_canceled, NULL, CEDE_FOREVER), -ECANCELED);
    cede_group_free(first);
    cede_group_free(second);
}

TEST(the_strays_of_a_freed_group_fall_to_its_parent, .procs = 1)
{
    cede_group *parent = NEW_GROUP(.weight = 100), *beside = tenant_with_loops(100, 1);
    cede_group *child = NEW_GROUP(.weight = 1, .cpu_limit = 0.001, .parent = parent);
    start_in(child, 8, start_strays, NULL);
    await_cpu_time(child, 1);
    cede_group_free(child);
    expect_percent(parent, beside, 50);
    stop = true;
}

static int end_at_once(void *unused)
{
    return unused != NULL;
}

TEST(a_group_that_is_owed_cpu_preempts_when_it_wakes, .procs = 1, .env = "CEDE_SLICE=1h")
{
    cede_group *busy = tenant_with_loops(100, 1), *idle = NEW_GROUP(.weight = 100);
    for (int i = 0; i < 10; i++) {
        await_cpu_time(busy, 2 * CEDE_MS);
        start_in(idle, 1, end_at_once, NULL);
        assert_int_equal(cede_group_wait(idle, patient_deadline()), 0);
    }
}

static int reweigh_at_random(void *groups)
{
    for (uint64_t random = cede_task_id(); !cede_canceled(); cede_sleep(50 * CEDE_US)) {
        cede_group *group = ((cede_group **)groups)[random_below(&random, 4)];
        assert_int_equal(cede_group_set_weight(group, (uint32_t)random_below(&random, 3) * 50), 0);
        assert_int_equal(cede_group_set_cpu_limit(group, (double)random_below(&random, 3) / 2), 0);
        cede_group *brief = NEW_GROUP(.weight = 1, .cpu_budget = CEDE_MS, .parent = group);
        cede_group_go(brief, yield_often, NULL, CEDE_FOREVER);
        cede_group_free(brief);
    }
    return 0;
}

TEST(no_task_is_lost_while_weights_and_limits_keep_changing, .also_movable = true, .env = "CEDE_SLICE=500us")
{
    cede_group *groups[4], *changers = NEW_GROUP(0);
    for (int i = 0; i < 4; i++) {
        groups[i] = NEW_GROUP(.parent = i ? groups[(i - 1) / 2] : NULL);
        start_in(groups[i], 1, loop_until_canceled, NULL);
        start_in(groups[i], 2, i % 2 ? nap_often : yield_often, NULL);
    }
    start_in(changers, 2, reweigh_at_random, groups);
    for (int i = 0; i < 4; i++) await_cpu_time(groups[i], 30 * CEDE_MS);
    cede_group_free(changers);
    for (int i = 0; i < 4; i++) cede_group_free(groups[i]);
    EVENTUALLY(read_stats().tasks == 0);
}

/* ---- Limits ---- */

/* Load can only lower what a group gets, so this bounds it from above, and checks that it goes on. */
static void expect_at_most(cede_group *group, double cpus)
{
    int64_t began = cede_now(), before = cede_group_cpu_time(group);
    await_cpu_time(group, 150 * CEDE_MS);
    int64_t used = cede_group_cpu_time(group) - before;
    assert_in_range(used, 0, (int64_t)(cpus * (double)(cede_now() - began)) + 40 * CEDE_MS);
}

TEST(a_limit_holds_on_an_idle_machine_and_follows_a_change, .procs = 2, .also_movable = true)
{
    cede_group *group = NEW_GROUP(.cpu_limit = 0.5);
    start_in(group, 3, loop_until_canceled, NULL);
    expect_at_most(group, 0.5);
    assert_int_equal(cede_group_set_cpu_limit(group, 0.2), 0);
    expect_at_most(group, 0.2);
    cede_group_free(group);
}

TEST(a_limit_covers_nested_groups_and_tasks_that_nap, .procs = 2)
{
    cede_group *outer = NEW_GROUP(.cpu_limit = 0.25),
               *inner = NEW_GROUP(.weight = 500, .cpu_limit = 2, .parent = outer);
    start_in(inner, 8, nap_often, NULL);
    expect_at_most(outer, 0.25);
}

TEST(a_limit_alone_gives_a_group_no_weight, .procs = 1)
{
    cede_group *limited = NEW_GROUP(.cpu_limit = 0.9), *plain = tenant_with_loops(0, 10);
    start_in(limited, 2, loop_until_canceled, NULL);
    expect_percent(limited, plain, 17);
}

TEST(a_group_with_a_tiny_limit_is_canceled_and_freed_promptly, .procs = 2)
{
    for (int waits_first = 0; waits_first < 2; waits_first++) {
        cede_group *group = NEW_GROUP(0);
        start_in(group, 20, loop_until_canceled, NULL);
        await_cpu_time(group, 1);
        assert_int_equal(cede_group_set_cpu_limit(group, 1e-9), 0);
        EVENTUALLY(read_stats().queued_global == 20);
        if (waits_first) cede_group_cancel(group);
        if (waits_first) assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
        cede_group_free(group);
    }
}

/* The group's tasks are still in a run queue of its parent's share, from which the other P steals. */
TEST(a_new_limit_holds_for_tasks_that_are_being_stolen, .procs = 2)
{
    for (int round = 0; round < 60; round++) {
        cede_group *group = NEW_GROUP(0);
        start_in(group, 4, loop_until_canceled, NULL);
        await_cpu_time(group, 1);
        assert_int_equal(cede_group_set_cpu_limit(group, 1e-9), 0);
        EVENTUALLY(read_stats().queued_global == 4);
        cede_group_free(group);
    }
}

/* ---- Threads ---- */

static int block_until_stopped(void *unused)
{
    while (!stop) usleep(5000);
    return unused != NULL;
}

static atomic_int blocked;

static int count_and_block(void *unused)
{
    blocked++;
    return block_until_stopped(unused);
}

TEST(no_group_uses_up_the_threads, .procs = 2, .env = "CEDE_MAXTHREADS=24 CEDE_SLICE=1ms")
{
    cede_group *blockers = NEW_GROUP(.weight = 100), *loops = NEW_GROUP(.weight = 100), *late = NEW_GROUP(.weight = 1);
    start_in(blockers, 100, block_until_stopped, NULL);
    start_in(loops, 100, loop_until_canceled, NULL);
    await_cpu_time(loops, 300 * CEDE_MS);
    start_in(late, 3, count_and_block, NULL);
    EVENTUALLY(blocked == 3);
    stop = true;
    cede_group_free(loops);
    assert_int_equal(cede_group_wait(blockers, patient_deadline()), 0);
}

/* ---- Priority inheritance ---- */

struct any_lock {
    void (*lock)(void);
    void (*unlock)(void);
};

static atomic_bool is_held;
static cede_group *slow;

/* By its task, which under that limit might never have begun. */
static void limit_the_slow_group(void)
{
    assert_int_equal(cede_group_set_cpu_limit(slow, 1e-6), 0);
}

static int hold_and_compute(void *arg)
{
    struct any_lock *lock = arg;
    lock->lock();
    is_held = true;
    limit_the_slow_group();
    compute_for(60 * CEDE_MS);
    lock->unlock();
    return loop_until_canceled(NULL);
}

static int take_and_release(void *arg)
{
    struct any_lock *lock = arg;
    lock->lock();
    lock->unlock();
    return 0;
}

/* On its own the holder would need days. */
static void expect_holder_to_run_for_waiter(struct any_lock lock)
{
    slow = NEW_GROUP(.weight = 100);
    cede_group *quick = NEW_GROUP(.weight = 100);
    cede_group *beside = tenant_with_loops(100, 2);
    start_in(slow, 1, hold_and_compute, &lock);
    EVENTUALLY(is_held);
    start_in(quick, 1, take_and_release, &lock);
    assert_int_equal(cede_group_wait(quick, patient_deadline()), 0);
    await_cpu_time(beside, 300 * CEDE_MS);
    assert_in_range(cede_group_cpu_time(slow), 55 * CEDE_MS, 150 * CEDE_MS);
    assert_in_range(cede_group_cpu_time(quick), 0, 30 * CEDE_MS);
}

#define INHERITANCE(name, lock_call, unlock_call, ...)                                                                 \
    static void lock_##name(void)                                                                                      \
    {                                                                                                                  \
        lock_call;                                                                                                     \
    }                                                                                                                  \
    static void unlock_##name(void)                                                                                    \
    {                                                                                                                  \
        unlock_call;                                                                                                   \
    }                                                                                                                  \
    TEST(a_throttled_holder_of_a_##name##_runs_for_its_waiter)                                                         \
    {                                                                                                                  \
        __VA_ARGS__;                                                                                                   \
        expect_holder_to_run_for_waiter((struct any_lock){lock_##name, unlock_##name});                                \
    }

static cede_mutex task_mutex;
static pthread_mutex_t thread_mutex = PTHREAD_MUTEX_INITIALIZER;

#define FUTEX_IN_PROC "a /proc that gives the program's own system calls"

INHERITANCE(cede_mutex, cede_mutex_lock(&task_mutex), cede_mutex_unlock(&task_mutex), (void)0)
INHERITANCE(pthread_mutex, pthread_mutex_lock(&thread_mutex), pthread_mutex_unlock(&thread_mutex),
            test_needs_native(FUTEX_IN_PROC))
INHERITANCE(stream, flockfile(stdin), funlockfile(stdin), test_needs_native(FUTEX_IN_PROC))

TEST(the_holder_of_a_pthread_mutex_is_found_after_root_has_been_dropped, .procs = 1)
{
    test_needs_native(FUTEX_IN_PROC);
    drop_root_after_start();
    expect_holder_to_run_for_waiter((struct any_lock){lock_pthread_mutex, unlock_pthread_mutex});
}

TEST(the_holder_of_a_stream_is_found_after_root_has_been_dropped, .procs = 2)
{
    test_needs_native(FUTEX_IN_PROC);
    drop_root_after_start();
    expect_holder_to_run_for_waiter((struct any_lock){lock_stream, unlock_stream});
}

/* The inline unlock, as if it were preempted for long after its store. */
static void unlock_slowly(void)
{
    __atomic_store_n(&task_mutex.state, 0, __ATOMIC_RELEASE);
    compute_for(20 * CEDE_MS);
    cede_internal_mutex_wake(&task_mutex);
}

TEST(a_holder_that_is_throttled_within_its_unlock_still_wakes_its_waiter)
{
    expect_holder_to_run_for_waiter((struct any_lock){lock_cede_mutex, unlock_slowly});
}

static int spend_the_limit_and_lock(void *unused)
{
    cede_preempt_off();
    limit_the_slow_group();
    compute_for(30 * CEDE_MS);
    is_held = true;
    cede_mutex_lock(&task_mutex);
    cede_preempt_on();
    cede_mutex_unlock(&task_mutex);
    return unused != NULL;
}

TEST(a_throttled_waiter_does_not_hold_up_those_behind_it)
{
    slow = NEW_GROUP(.weight = 100);
    cede_group *quick = NEW_GROUP(.weight = 100);
    cede_mutex_lock(&task_mutex);
    start_in(slow, 1, spend_the_limit_and_lock, NULL);
    EVENTUALLY(is_held);
    cede_sleep(20 * CEDE_MS);
    start_in(quick, 1, take_and_release, &(struct any_lock){lock_cede_mutex, unlock_cede_mutex});
    cede_sleep(20 * CEDE_MS);
    cede_mutex_unlock(&task_mutex);
    assert_int_equal(cede_group_wait(quick, patient_deadline()), 0);
}

/* ---- Bad input ---- */

static void make_bad_groups(void *unused)
{
    (void)unused;
    assert_null(cede_group_new(&(cede_group_opts){.weight = CEDE_WEIGHT_MAX + 1}));
    assert_null(cede_group_new(&(cede_group_opts){.cpu_limit = -0.5}));
    assert_null(cede_group_new(&(cede_group_opts){.cpu_limit = NAN}));
    assert_null(cede_group_new(&(cede_group_opts){.cpu_budget = -1}));
    cede_group_free(NEW_GROUP(.weight = CEDE_WEIGHT_MAX, .cpu_limit = INFINITY, .cpu_budget = CEDE_FOREVER));
    cede_group_free(NEW_GROUP(.cpu_limit = -0.0));
}

TEST(a_bad_option_is_refused_with_a_line_that_names_it, .procs = 1)
{
    struct child child = child_call(make_bad_groups, NULL, (struct child_options){0});
    assert_exited(&child, 0);
    assert_int_equal(count_occurrences(child.err, "cede: cede_group_new: "), 4);
    assert_int_equal(count_occurrences(child.err, "weight"), 1);
    assert_int_equal(count_occurrences(child.err, "cpu_limit"), 2);
    assert_int_equal(count_occurrences(child.err, "cpu_budget"), 1);
}

TEST(a_bad_change_is_refused_and_changes_nothing, .procs = 1)
{
    cede_group *group = NEW_GROUP(.weight = 7, .cpu_limit = 0.25, .name = "a \"quoted\"\nname");
    assert_int_equal(cede_group_set_weight(group, CEDE_WEIGHT_MAX + 1), -EINVAL);
    assert_int_equal(cede_group_set_weight(NULL, 1), -EINVAL);
    assert_int_equal(cede_group_set_cpu_limit(group, -1), -EINVAL);
    assert_int_equal(cede_group_set_cpu_limit(group, NAN), -EINVAL);
    assert_int_equal(cede_group_set_cpu_limit(NULL, 1), -EINVAL);
    assert_int_equal(cede_group_cpu_time(NULL), -EINVAL);

    FILE *file = tmpfile();
    char text[1024] = "";
    assert_int_equal(cede_dump(fileno(file)), 0);
    assert_true(pread(fileno(file), text, sizeof text - 1, 0) > 0);
    assert_contains(text, "group 1 \"a \\x22quoted\\x22\\x0aname\": weight 7, limit 0.250 CPUs, CPU time 0");
}
