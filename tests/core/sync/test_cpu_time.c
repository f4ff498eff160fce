/* The CPU time of tasks and groups, against the threads' own clocks; and budgets. */
#include <signal.h>
#include <unistd.h>

#include "tests/storm.h"
#include "tests/tenants.h"

/* The clocks of emulated threads count the emulator's work, and it comes in lumps. */
static void expect_close(int64_t measured, int64_t expected)
{
    assert_in_range(measured, expected * 9 / 10, expected * (test_emulator() ? 20 : 12) / 10 + 5 * CEDE_MS);
}

TEST(a_task_is_charged_for_computing_and_not_for_waiting, .in_task = true, .also_movable = true, .env = SHORT_SLICE)
{
    struct spinners *spinners = spinners_start(3);
    int64_t before = cede_task_cpu_time();
    for (int i = 0; i < 4; i++) {
        compute_for(10 * CEDE_MS);
        cede_sleep(15 * CEDE_MS);
        raw_sleep(15 * CEDE_MS);
    }
    expect_close(cede_task_cpu_time() - before, 40 * CEDE_MS);
    spinners_stop(spinners);
}

TEST(on_a_plain_thread_it_is_the_threads_time, .procs = 1)
{
    int64_t before = thread_cpu_ns(), measured = cede_task_cpu_time();
    assert_in_range(measured, before, thread_cpu_ns());
}

static void compute_10_ms(void *unused)
{
    (void)unused;
    compute_for(10 * CEDE_MS);
}

static int compute_in_every_way(void *unused)
{
    for (int i = 0; i < 20; i++, cede_yield()) compute_for(500 * CEDE_US);
    cede_wg helper = {0};
    start_task(&helper, compute_10_ms, unused);
    join_tasks(&helper);
    if (!test_movable) raw_sleep(30 * CEDE_MS); /* so that the rest begins without a P */
    compute_10_ms(unused);
    return 0;
}

TEST(a_group_is_charged_for_its_tasks_their_helpers_and_nested_groups, .also_movable = true, .env = SHORT_SLICE)
{
    cede_group *outer = NEW_GROUP(0), *inner = NEW_GROUP(.parent = outer), *beside = NEW_GROUP(0);
    start_in(beside, 2, loop_until_canceled, NULL);
    start_in(outer, 2, compute_in_every_way, NULL);
    start_in(inner, 3, compute_in_every_way, NULL);
    assert_int_equal(cede_group_wait(inner, patient_deadline()), 0);
    expect_close(cede_group_cpu_time(inner), 90 * CEDE_MS);
    cede_group_free(inner);
    assert_int_equal(cede_group_wait(outer, patient_deadline()), 0);
    expect_close(cede_group_cpu_time(outer), 150 * CEDE_MS);
}

static int keep_yielding(void *unused)
{
    while (!cede_canceled()) cede_yield();
    return unused != NULL;
}

TEST(runs_too_short_to_time_are_sampled, .procs = 1)
{
    cede_group *one = NEW_GROUP(0), *three = NEW_GROUP(0);
    start_in(one, 1, keep_yielding, NULL);
    start_in(three, 3, keep_yielding, NULL);
    await_cpu_time(three, 450 * CEDE_MS);
    int64_t total = cede_group_cpu_time(one) + cede_group_cpu_time(three);
    assert_in_range(100 * cede_group_cpu_time(one) / total, 15, 35);
    assert_in_range(total, process_cpu_ns() / 3, process_cpu_ns());
}

/* ---- Budgets ---- */

static int block_and_loop(void *unused)
{
    raw_sleep(30 * CEDE_MS);
    return loop_until_canceled(unused);
}

static void expect_budget_to_end(cede_group_fn *fn)
{
    cede_group *group = NEW_GROUP(.cpu_budget = 50 * CEDE_MS), *inner = NEW_GROUP(.parent = group);
    start_in(group, 1, fn, NULL);
    start_in(inner, 1, fn, NULL);
    assert_int_equal(cede_group_wait(group, patient_deadline()), -CEDE_EBUDGET);
    assert_int_equal(cede_group_wait(inner, patient_deadline()), 0);
    assert_in_range(cede_group_cpu_time(group), 50 * CEDE_MS, 500 * CEDE_MS);
    cede_group_free(group);
    cede_group_free(inner);
}

TEST(a_spent_budget_cancels_the_group, .also_movable = true)
{
    expect_budget_to_end(loop_until_canceled);
    expect_budget_to_end(keep_yielding);
    assert_string_equal(cede_strerror(-CEDE_EBUDGET), "CPU budget spent");
}

TEST(a_budget_counts_computing_without_a_p_or_a_signal, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    expect_budget_to_end(block_and_loop);
}

static int sleep_100_ms(void *unused)
{
    (void)unused;
    return cede_sleep(100 * CEDE_MS);
}

TEST(waiting_spends_no_budget)
{
    cede_group *group = NEW_GROUP(.cpu_budget = 50 * CEDE_MS);
    start_in(group, 2, sleep_100_ms, NULL);
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
}

static int fail_at_once(void *unused)
{
    (void)unused;
    return -EIO;
}

static int compute_after_cancellation(void *unused)
{
    loop_until_canceled(unused);
    compute_for(CEDE_SEC / 2);
    return 0;
}

TEST(an_earlier_failure_stays_the_result, .procs = 2)
{
    cede_group *group = NEW_GROUP(.cpu_budget = 400 * CEDE_MS);
    start_in(group, 1, compute_after_cancellation, NULL);
    start_in(group, 1, fail_at_once, NULL);
    assert_int_equal(cede_group_wait(group, patient_deadline()), -EIO);
    assert_true(cede_group_cpu_time(group) > 400 * CEDE_MS);
}

static int start_a_stray(void *unused)
{
    return cede_go(compute_10_ms, unused);
}

TEST(the_records_of_groups_are_reused, .procs = 2)
{
    int64_t before = 0;
    for (int i = 0; i < 40000; i++) {
        if (i == 2000) before = status_field("VmRSS");
        cede_group *group = NEW_GROUP(.weight = 1 + i % 100, .cpu_budget = CEDE_SEC, .name = "request");
        if (i % 20 == 0) start_in(group, 1, i % 4000 ? fail_at_once : start_a_stray, NULL);
        cede_group_free(group);
    }
    test_not_under(ASAN | TSAN, GLIBC_MALLOC);
    test_needs_native(OWN_MEMORY_ACCOUNT);
    assert_in_range(status_field("VmRSS"), 0, before + 1024);
}
