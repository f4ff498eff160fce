/* Parallel loops. */
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/callers.h"

static atomic_int calls, running;

static int mark(size_t begin, size_t end, void *marks)
{
    assert_true(begin < end);
    for (size_t i = begin; i < end; i++) ((char *)marks)[i]++;
    return 0;
}

static void expect_cover(size_t n)
{
    char *marks = calloc(n + 1, 1);
    assert_int_equal(cede_for(n, mark, marks), 0);
    for (size_t i = 0; i <= n; i++)
        if (marks[i] != (i < n)) fail_msg("index %zu of %zu was given %d times", i, n, marks[i]);
    free(marks);
}

TEST_EACH_CALLER(every_index_is_given_once)
{
    static const size_t sizes[] = {0, 1, 2, 3, 127, 128, 129, 1000, 100003};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) expect_cover(sizes[i]);
}

static int add_size(size_t begin, size_t end, void *total)
{
    assert_true(begin < end);
    *(atomic_size_t *)total += end - begin;
    return 0;
}

TEST(the_largest_count_does_not_overflow)
{
    atomic_size_t total = 0;
    assert_int_equal(cede_for(SIZE_MAX, add_size, &total), 0);
    assert_int_equal(total, SIZE_MAX);
}

enum { PROCS = 4, INDEXES = 100000, STRETCH = 2000 };

/* The costly indexes end only when every P has come to help. */
static int wait_for_all_in_stretch(size_t begin, size_t end, void *first)
{
    if (end <= (size_t)first || begin >= (size_t)first + STRETCH) return 0;
    running++;
    EVENTUALLY(running >= PROCS);
    return 0;
}

TEST(a_costly_stretch_is_shared_wherever_it_lies, .procs = PROCS)
{
    static const size_t firsts[] = {0, INDEXES / 10, INDEXES / 2, INDEXES - STRETCH};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        running = 0;
        assert_int_equal(cede_for(INDEXES, wait_for_all_in_stretch, (void *)firsts[i]), 0);
        assert_true(running >= PROCS);
    }
}

static int cover_again(size_t begin, size_t end, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++, calls++) expect_cover(i * 50);
    return 0;
}

TEST(loops_nest)
{
    assert_int_equal(cede_for(20, cover_again, NULL), 0);
    assert_int_equal(calls, 20);
}

static int wait_for_cancellation(size_t begin, size_t end, void *unused)
{
    (void)begin, (void)end;
    calls++;
    running++;
    int error = sleep_until_canceled(unused);
    running--;
    return error;
}

static int fail_first(size_t begin, size_t end, void *unused)
{
    if (begin) return wait_for_cancellation(begin, end, unused);
    EVENTUALLY(running == PROCS - 1);
    return -EDOM;
}

TEST_EACH_CALLER(the_first_error_cancels_the_rest_and_is_returned_once_they_have_ended, .procs = PROCS)
{
    calls = 0;
    assert_int_equal(cede_for(INDEXES, fail_first, NULL), -EDOM);
    assert_int_equal(running, 0);
    assert_int_equal(calls, PROCS - 1);
    assert_false(cede_canceled());
}

static int ignore_cancellation(size_t begin, size_t end, void *unused)
{
    wait_for_cancellation(begin, end, unused);
    return 0;
}

static int loop_until_canceled(void *unused)
{
    assert_int_equal(cede_for(INDEXES, ignore_cancellation, unused), -ECANCELED);
    assert_int_equal(running, 0);
    assert_int_equal(cede_for(1, wait_for_cancellation, unused), -ECANCELED);
    cede_shield_begin();
    expect_cover(100);
    cede_shield_end();
    return -ECANCELED;
}

TEST(no_range_begins_after_the_caller_is_canceled, .procs = PROCS)
{
    cede_group *group = new_group(0, 0);
    start_in_group(group, loop_until_canceled, NULL);
    EVENTUALLY(running == PROCS);
    cede_group_cancel(group);
    finish_group(group, -ECANCELED);
    assert_int_equal(calls, PROCS);
}

TEST(the_deadline_of_the_callers_group_ends_the_loop)
{
    cede_group *group = new_group(0, cede_after(20 * CEDE_MS));
    int error = cede_group_go(group, loop_until_canceled, NULL, CEDE_FOREVER); /* the deadline may have come already */
    finish_group(group, error == -ECANCELED ? 0 : -ETIMEDOUT);
}

static int mark_late(size_t begin, size_t end, void *marks)
{
    if (!begin) cede_sleep(1200 * CEDE_MS); /* long enough for a stack to be packed */
    return mark(begin, end, marks);
}

static void loop_over_own_stack(void *unused)
{
    (void)unused;
    char marks[4] = {0};
    assert_int_equal(cede_for(sizeof marks, mark_late, marks), 0);
    assert_memory_equal(marks, "\1\1\1\1", sizeof marks);
}

TEST(a_packable_caller_keeps_its_stack, .procs = 1)
{
    cede_wg wg = {0};
    assert_int_equal(cede_wg_go_with(&wg, loop_over_own_stack, NULL, &(cede_opts){.packable = true}), 0);
    join_tasks(&wg);
}

TEST(a_null_function_is_refused, .procs = 1)
{
    assert_int_equal(cede_for(1, NULL, NULL), -EINVAL);
    assert_int_equal(cede_for(0, NULL, NULL), -EINVAL);
}
