/* Wait groups. */
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/support.h"

static cede_wg wg;

static void count_up_and_down(void *unused)
{
    (void)unused;
    assert_int_equal(cede_wg_wait(&wg, CEDE_NOWAIT), 0);
    assert_int_equal(cede_wg_wait(&wg, CEDE_FOREVER), 0);
    cede_wg_add(&wg, INT_MAX);
    cede_wg_add(&wg, 0);
    assert_int_equal(cede_wg_wait(&wg, CEDE_NOWAIT), -ETIMEDOUT);
    cede_wg_add(&wg, 1 - INT_MAX);
    int64_t deadline = cede_now() + 2 * CEDE_MS;
    assert_int_equal(cede_wg_wait(&wg, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    cede_wg_done(&wg);
    assert_int_equal(cede_wg_wait(&wg, CEDE_NOWAIT), 0);
}

TEST(a_wait_ends_only_at_zero_or_its_deadline)
{
    count_up_and_down(NULL);
    assert_int_equal(cede_run(count_up_and_down, NULL), 0);
}

static void wait_then_count(void *released)
{
    assert_int_equal(cede_wg_wait(&wg, CEDE_FOREVER), 0);
    count_one(released);
}

TEST(zero_releases_every_waiter)
{
    FOR_EACH_CROWD(crowd)
    {
        atomic_int released = 0;
        cede_wg_add(&wg, 3);
        for (int i = 0; i < 16; i++) crowd_start(&crowd, wait_then_count, &released);
        cede_wg_done(&wg);
        cede_sleep(5 * CEDE_MS);
        assert_int_equal(released, 0);
        cede_wg_add(&wg, -2);
        crowd_join(&crowd);
        assert_int_equal(released, 16);
    }
}

static atomic_int tree_nodes;

static void grow_tree(void *depth)
{
    for (int i = 0; depth && i < 2; i++) assert_int_equal(cede_wg_go(&wg, grow_tree, (void *)((intptr_t)depth - 1)), 0);
    tree_nodes++;
}

TEST(tasks_may_add_to_their_own_wait_group_during_the_wait)
{
    assert_int_equal(cede_wg_go(&wg, grow_tree, (void *)12), 0);
    join_tasks(&wg);
    assert_int_equal(tree_nodes, (1 << 13) - 1);
}

enum { MANY_GROUPS = 1000 };

static cede_wg groups[MANY_GROUPS];
static atomic_bool opened[MANY_GROUPS];

static void wait_on_own_group(void *index)
{
    assert_int_equal(cede_wg_wait(&groups[(intptr_t)index], CEDE_FOREVER), 0);
    assert_true(opened[(intptr_t)index]);
}

TEST(a_wait_group_wakes_no_waiter_of_another, .in_task = true)
{
    for (intptr_t i = 0; i < MANY_GROUPS; i++) {
        cede_wg_add(&groups[i], 1);
        start_task(&wg, wait_on_own_group, (void *)i);
    }
    for (int i = 0; i < MANY_GROUPS; i++) {
        cede_yield();
        int scattered = i * 7 % MANY_GROUPS;
        opened[scattered] = true;
        cede_wg_done(&groups[scattered]);
    }
    join_tasks(&wg);
}

/* ---- Deadlines race with the last cede_wg_done ---- */

enum { RACERS = 4 };

static int arrivals[MANY_GROUPS][RACERS];

/* Each group is a barrier, which every racer must reach before any goes on. */
static void pass_every_barrier(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < MANY_GROUPS; i++) {
        arrivals[i][(intptr_t)index] = 1;
        cede_wg_done(&groups[i]);
        for (int result; (result = cede_wg_wait(&groups[i], random_deadline(&seed)));) {
            assert_int_equal(result, -ETIMEDOUT);
            if (random_below(&seed, 2)) join_tasks(&groups[i]);
        }
        for (int racer = 0; racer < RACERS; racer++) assert_int_equal(arrivals[i][racer], 1);
    }
}

TEST(no_race_with_a_deadline_loses_or_invents_a_wake_up, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (int i = 0; i < MANY_GROUPS; i++) {
            cede_wg_add(&groups[i], RACERS);
            for (int racer = 0; racer < RACERS; racer++) arrivals[i][racer] = 0;
        }
        for (intptr_t i = 0; i < RACERS; i++) crowd_start(&crowd, pass_every_barrier, (void *)i);
        crowd_join(&crowd);
    }
}

TEST(done_below_zero_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_wg_done")
{
    cede_wg_done(&wg);
}

TEST(add_below_zero_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT, .prints = "cede_wg_add")
{
    cede_wg_add(&wg, 1);
    cede_wg_add(&wg, INT_MIN);
}
