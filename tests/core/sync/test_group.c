/* Groups: results, limits, deadlines and nesting. */
#include <signal.h>
#include <stdatomic.h>

#include "tests/callers.h"

static int return_arg(void *result)
{
    return (int)(intptr_t)result;
}

static int count_after_a_while(void *counter)
{
    assert_int_equal(cede_sleep(CEDE_MS), 0);
    count_one(counter);
    return 0;
}

static int pass_gate(void *gate)
{
    join_tasks(gate);
    return 0;
}

static bool is_canceled(cede_group *group)
{
    return cede_chan_recv(cede_group_cancel_chan(group), NULL, CEDE_NOWAIT) == -EPIPE;
}

TEST_EACH_CALLER(a_wait_covers_every_task_and_the_group_can_be_used_again)
{
    cede_group *group = cede_group_new(NULL);
    assert_int_equal(cede_group_wait(group, CEDE_NOWAIT), 0);
    atomic_int ended = 0;
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < 100; i++)
            assert_int_equal(cede_group_go(group, count_after_a_while, &ended, CEDE_NOWAIT), 0);
        assert_int_equal(cede_group_wait(group, CEDE_FOREVER), 0);
        assert_int_equal(ended, 100 * round);
    }
    assert_false(is_canceled(group));
    cede_group_free(group);
}

static int fail_once_canceled(void *unused)
{
    sleep_until_canceled(unused);
    return -EPROTO;
}

TEST_EACH_CALLER(the_first_error_cancels_the_rest_and_is_the_result)
{
    static const intptr_t errors[] = {-EIO, 42};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        cede_group *group = new_group(0, 0);
        for (int j = 0; j < 10; j++) start_in_group(group, j % 2 ? fail_once_canceled : sleep_until_canceled, NULL);
        start_in_group(group, return_arg, (void *)errors[i]);
        assert_int_equal(cede_group_wait(group, CEDE_FOREVER), errors[i]);
        assert_int_equal(cede_group_go(group, return_arg, NULL, CEDE_FOREVER), -ECANCELED);
        finish_group(group, (int)errors[i]);
    }
}

TEST_EACH_CALLER(a_wait_that_times_out_leaves_the_tasks_running)
{
    cede_wg gate = {0};
    cede_wg_add(&gate, 1);
    cede_group *group = new_group(0, 0);
    start_in_group(group, pass_gate, &gate);
    assert_int_equal(cede_group_wait(group, CEDE_NOWAIT), -ETIMEDOUT);
    int64_t deadline = cede_after(2 * CEDE_MS);
    assert_int_equal(cede_group_wait(group, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    assert_false(is_canceled(group));
    cede_wg_done(&gate);
    finish_group(group, 0);
}

static void expect_cancellation(void *group)
{
    assert_int_equal(cede_group_wait(group, CEDE_FOREVER), -ECANCELED);
}

TEST(every_waiter_gets_the_result)
{
    FOR_EACH_CROWD(crowd)
    {
        cede_group *group = new_group(0, 0);
        start_in_group(group, sleep_until_canceled, NULL);
        for (int i = 0; i < 6; i++) crowd_start_varied(&crowd, expect_cancellation, group);
        cede_sleep(2 * CEDE_MS);
        cede_group_cancel(group);
        crowd_join(&crowd);
        cede_group_free(group);
    }
}

static int clean_up_slowly(void *counter)
{
    sleep_until_canceled(NULL);
    compute_for(CEDE_MS);
    count_one(counter);
    return 0;
}

TEST_EACH_CALLER(freeing_cancels_and_waits)
{
    atomic_int ended = 0;
    cede_group *group = new_group(0, 0);
    for (int i = 0; i < 5; i++) start_in_group(group, clean_up_slowly, &ended);
    cede_group_free(group);
    assert_int_equal(ended, 5);
}

/* ---- The limit ---- */

enum { LIMIT = 3, STARTERS = 4, STARTS_EACH = 100 };

static cede_group *limited;
static atomic_int alive, have_run;

static int stay_within_limit(void *unused)
{
    (void)unused;
    assert_in_range(++alive, 1, LIMIT);
    cede_sleep(50 * CEDE_US);
    alive--;
    have_run++;
    return 0;
}

static void start_with_racing_deadlines(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < STARTS_EACH; i++) {
        int result = cede_group_go(limited, stay_within_limit, NULL, random_deadline(&seed));
        if (result == -ETIMEDOUT) result = cede_group_go(limited, stay_within_limit, NULL, patient_deadline());
        assert_int_equal(result, 0);
    }
}

static void fill_limited(cede_wg *gate)
{
    cede_wg_add(gate, 1);
    for (int i = 0; i < LIMIT; i++) assert_int_equal(cede_group_go(limited, pass_gate, gate, CEDE_NOWAIT), 0);
    assert_int_equal(cede_group_go(limited, pass_gate, gate, CEDE_NOWAIT), -ETIMEDOUT);
}

TEST(racing_starters_neither_pass_the_limit_nor_lose_a_place, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        limited = new_group(LIMIT, 0);
        have_run = 0;
        for (intptr_t i = 0; i < STARTERS; i++) crowd_start_varied(&crowd, start_with_racing_deadlines, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(cede_group_wait(limited, CEDE_FOREVER), 0);
        assert_int_equal(have_run, STARTERS * STARTS_EACH);

        cede_wg gate = {0};
        fill_limited(&gate);
        cede_wg_done(&gate);
        finish_group(limited, 0);
    }
}

static void expect_refusal(void *unused)
{
    assert_int_equal(cede_group_go(limited, stay_within_limit, unused, CEDE_FOREVER), -ECANCELED);
}

TEST(cancelling_turns_away_those_who_wait_for_a_place)
{
    FOR_EACH_CROWD(crowd)
    {
        cede_wg gate = {0};
        limited = new_group(LIMIT, 0);
        fill_limited(&gate);
        for (int i = 0; i < STARTERS; i++) crowd_start_varied(&crowd, expect_refusal, NULL);
        assert_int_equal(cede_group_go(limited, stay_within_limit, NULL, cede_after(2 * CEDE_MS)), -ETIMEDOUT);
        cede_group_cancel(limited);
        crowd_join(&crowd);
        cede_wg_done(&gate);
        finish_group(limited, 0);
    }
    assert_int_equal(have_run, 0);
}

/* ---- The deadline ---- */

/* On a loaded machine a near deadline can pass before the task is started; then a later one is tried. */
static cede_group *start_before_deadline(cede_group_fn *fn, void *arg, int64_t *deadline)
{
    for (int64_t span = 5 * CEDE_MS;; span *= 2) {
        cede_group *group = new_group(0, *deadline = cede_after(span));
        int result = cede_group_go(group, fn, arg, CEDE_FOREVER);
        if (result == 0) return group;
        assert_int_equal(result, -ECANCELED);
        assert_true(cede_now() >= *deadline);
        cede_group_free(group);
    }
}

static int poll_until_canceled(void *unused)
{
    (void)unused;
    while (!cede_canceled()) continue;
    return -ECANCELED;
}

static int outlast_inner_group(void *unused)
{
    cede_group *inner = new_group(0, 0);
    int result = cede_group_go(inner, sleep_until_canceled, unused, CEDE_FOREVER);
    if (result == 0) result = cede_group_wait(inner, CEDE_FOREVER);
    assert_int_equal(result, -ECANCELED);
    cede_group_free(inner);
    return result;
}

TEST_EACH_CALLER(only_a_cancellation_by_the_groups_own_deadline_reads_as_a_timeout)
{
    cede_group_fn *const tasks[] = {sleep_until_canceled, poll_until_canceled, outlast_inner_group, fail_once_canceled};
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        int64_t deadline;
        cede_group *group = start_before_deadline(tasks[i], NULL, &deadline);
        finish_group(group, tasks[i] == fail_once_canceled ? -EPROTO : -ETIMEDOUT);
        assert_true(cede_now() >= deadline);
    }
    cede_group *group = new_group(0, patient_deadline());
    start_in_group(group, sleep_until_canceled, NULL);
    cede_group_cancel(group);
    finish_group(group, -ECANCELED);
}

TEST_EACH_CALLER(a_deadline_cancels_a_group_without_tasks)
{
    const int64_t deadlines[] = {1, cede_after(2 * CEDE_MS)};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        cede_group *group = new_group(0, deadlines[i]);
        assert_int_equal(cede_chan_recv(cede_group_cancel_chan(group), NULL, patient_deadline()), -EPIPE);
        assert_true(cede_now() >= deadlines[i]);
        finish_group(group, 0);
    }
}

/* ---- Nesting ---- */

static atomic_int leaves;

static int branch(void *arg)
{
    intptr_t depth = (intptr_t)arg;
    if (depth == 0) {
        leaves++;
        return sleep_until_canceled(NULL);
    }
    cede_group *inner = new_group(0, 0);
    for (int i = 0; i < 2; i++) cede_group_go(inner, branch, (void *)(depth - 1), CEDE_FOREVER);
    int result = cede_group_wait(inner, CEDE_FOREVER);
    cede_group_free(inner);
    return result;
}

TEST_EACH_CALLER(cancelling_reaches_every_level_below)
{
    leaves = 0;
    cede_group *root = new_group(0, 0);
    start_in_group(root, branch, (void *)6);
    EVENTUALLY(leaves == 1 << 6);
    cede_group_cancel(root);
    finish_group(root, -ECANCELED);
}

TEST_EACH_CALLER(a_cancellation_that_races_with_nesting_misses_no_group, .env = "CEDE_SLICE=100us")
{
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        cede_group *root = new_group(0, round % 2 ? random_deadline(&seed) : 0);
        cede_group_go(root, branch, (void *)4, CEDE_FOREVER);
        cede_sleep_until(random_deadline(&seed));
        cede_group_cancel(root);
        int64_t deadline = patient_deadline();
        cede_group_wait(root, deadline);
        assert_true(cede_now() < deadline);
        cede_group_free(root);
    }
}

static int survive_inner_failure(void *unused)
{
    cede_group *failing = new_group(0, 0), *sibling = new_group(0, 0);
    start_in_group(failing, sleep_until_canceled, unused);
    start_in_group(failing, return_arg, (void *)-EIO);
    finish_group(failing, -EIO);
    assert_false(cede_canceled() || is_canceled(sibling));
    finish_group(sibling, 0);
    return 0;
}

TEST(cancellation_goes_neither_up_nor_sideways)
{
    cede_group *outer = new_group(0, 0);
    start_in_group(outer, survive_inner_failure, NULL);
    finish_group(outer, 0);
}

static cede_group *made_before, *made_in_shield, *made_after;

static int make_groups_around_cancellation(void *own_group)
{
    made_before = new_group(0, 0);
    cede_shield_begin();
    made_in_shield = new_group(0, 0);
    cede_shield_end();
    cede_group_cancel(own_group);
    made_after = new_group(0, 0);
    return 0;
}

TEST(an_inner_group_may_outlast_the_outer_and_one_made_in_a_shield_is_apart)
{
    cede_group *outer = new_group(0, 0);
    start_in_group(outer, make_groups_around_cancellation, outer);
    finish_group(outer, 0);
    assert_true(is_canceled(made_before) && is_canceled(made_after));
    assert_false(is_canceled(made_in_shield));
    finish_group(made_before, 0);
    finish_group(made_in_shield, 0);
    finish_group(made_after, 0);
}

/* ---- Bad input ---- */

TEST_EACH_CALLER(a_refused_start_takes_no_place_and_cancels_nothing, .procs = 1)
{
    cede_group *group = new_group(1, 0);
    cede_opts too_big = {.stack_size = SIZE_MAX};
    assert_int_equal(cede_group_go(NULL, return_arg, NULL, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_group_go(group, NULL, NULL, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_group_go_with(group, return_arg, NULL, &too_big, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_group_go_with(group, return_arg, NULL, NULL, CEDE_NOWAIT), 0);
    finish_group(group, 0);
    assert_int_equal(cede_group_wait(NULL, CEDE_FOREVER), -EINVAL);
    cede_group_free(NULL);
}

static int free_own_group(void *group)
{
    cede_group_free(group);
    return 0;
}

static void free_group(void *group)
{
    cede_group_free(group);
}

static int free_own_group_at_the_end(void *group)
{
    static cede_local owned = {.destroy = free_group};
    return cede_local_set(&owned, group);
}

TEST(a_destructor_that_frees_its_task_s_group_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_group_free")
{
    cede_group *group = new_group(0, 0);
    start_in_group(group, free_own_group_at_the_end, group);
    cede_group_wait(group, patient_deadline());
}

TEST(a_task_that_frees_its_own_group_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_group_free")
{
    cede_group *group = new_group(0, 0);
    start_in_group(group, free_own_group, group);
    cede_group_wait(group, patient_deadline());
}
