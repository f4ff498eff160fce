/* Starting tasks: the calls, their options and their errors. */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support.h"

static atomic_int ran;
static cede_wg gate;

static void count_after_gate(void *counter)
{
    join_tasks(&gate);
    count_one(counter);
}

static void start_in_every_way(void *unused)
{
    (void)unused;
    cede_wg wg = {0};
    cede_opts opts = {.name = "worker", .stack_size = 1 << 20, .movable = true, .packable = true};
    assert_int_equal(cede_run(count_one, &ran), 0);
    assert_int_equal(cede_go(count_one, &ran), 0);
    assert_int_equal(cede_go_with(count_one, &ran, NULL), 0);
    assert_int_equal(cede_go_with(count_one, &ran, &opts), 0);
    assert_int_equal(cede_wg_go(&wg, count_one, &ran), 0);
    assert_int_equal(cede_wg_go_with(&wg, count_one, &ran, NULL), 0);
    assert_int_equal(cede_wg_go_with(&wg, count_one, &ran, &opts), 0);
    join_tasks(&wg);
}

/* The first starters are threads that race to start the runtime. */
TEST(every_way_of_starting_runs_the_task_once)
{
    for (int kind = CROWD_OF_THREADS; kind <= CROWD_MIXED; kind++) {
        struct crowd crowd = {.kind = kind};
        ran = 0;
        for (int i = 0; i < 16; i++) crowd_start(&crowd, start_in_every_way, NULL);
        crowd_join(&crowd);
        EVENTUALLY(read_stats().tasks == 0);
        assert_int_equal(ran, 16 * 7);
    }
}

static void run_nested(void *depth)
{
    if (depth) assert_int_equal(cede_run(run_nested, (void *)((intptr_t)depth - 1)), 0);
    cede_sleep(10 * CEDE_US);
    assert_int_equal(ran++, (intptr_t)depth);
}

TEST(run_waits_for_its_task_and_nests)
{
    assert_int_equal(cede_run(run_nested, (void *)50), 0);
    assert_int_equal(ran, 51);
}

static void start_ten_at_the_gate(void *unused)
{
    (void)unused;
    for (int i = 0; i < 10; i++) assert_int_equal(cede_go(count_after_gate, &ran), 0);
}

TEST(tasks_outlive_their_starter_and_are_counted)
{
    assert_int_equal(read_stats().tasks, 0);
    cede_wg_add(&gate, 1);
    assert_int_equal(cede_run(start_ten_at_the_gate, NULL), 0);
    EVENTUALLY(read_stats().tasks == 10);
    assert_int_equal(ran, 0);
    cede_wg_done(&gate);
    EVENTUALLY(read_stats().tasks == 0);
    assert_int_equal(ran, 10);
}

TEST(the_options_and_a_name_of_any_length_need_not_outlive_the_call, .procs = 1, .in_task = true)
{
    struct {
        cede_opts opts;
        char name[100000];
    } *passing = mmap(NULL, sizeof *passing, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(passing, MAP_FAILED);
    passing->opts.name = memset(passing->name, 'n', sizeof passing->name - 1);
    cede_wg wg = {0};
    assert_int_equal(cede_wg_go_with(&wg, count_one, &ran, &passing->opts), 0);
    assert_int_equal(mprotect(passing, sizeof *passing, PROT_NONE), 0);
    join_tasks(&wg);
    assert_int_equal(ran, 1);
}

static void start_with_bad_input(void *unused)
{
    uint64_t tasks_before = read_stats().tasks;
    cede_wg wg = {0};
    assert_int_equal(cede_run(NULL, unused), -EINVAL);
    assert_int_equal(cede_go(NULL, NULL), -EINVAL);
    assert_int_equal(cede_go_with(NULL, NULL, &(cede_opts){.name = "none"}), -EINVAL);
    assert_int_equal(cede_wg_go(&wg, NULL, NULL), -EINVAL);
    assert_int_equal(cede_wg_go_with(&wg, NULL, NULL, NULL), -EINVAL);

    static const size_t too_large[] = {((size_t)1 << 30) + 1, (size_t)1 << 32, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(too_large); i++) {
        cede_opts opts = {.stack_size = too_large[i]};
        assert_int_equal(cede_go_with(count_one, &ran, &opts), -EINVAL);
        assert_int_equal(cede_wg_go_with(&wg, count_one, &ran, &opts), -EINVAL);
    }
    assert_int_equal(cede_wg_wait(&wg, CEDE_NOWAIT), 0);
    assert_int_equal(read_stats().tasks, tasks_before);
    assert_int_equal(ran, 0);
}

TEST(bad_input_gives_an_error_and_changes_nothing, .procs = 1)
{
    start_with_bad_input(NULL);
    assert_int_equal(cede_run(start_with_bad_input, NULL), 0);
}

TEST(no_memory_gives_an_error_and_changes_nothing, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    cede_wg wg = {0};
    int started = 0, result;
    limit_address_space_growth(0);
    errno = EDOM;
    while ((result = cede_wg_go(&wg, count_one, &ran)) == 0) started++;
    assert_int_equal(result, -ENOMEM);
    assert_int_equal(cede_go(count_one, &ran), -ENOMEM);
    assert_int_equal(cede_run(count_one, &ran), -ENOMEM);
    assert_int_equal(errno, EDOM);
    assert_int_equal(read_stats().tasks, started + 1);

    limit_address_space_growth(UNLIMITED);
    start_task(&wg, count_one, &ran);
    join_tasks(&wg);
    assert_int_equal(ran, started + 1);
}

TEST(a_runtime_that_could_not_start_for_want_of_memory_starts_later, .procs = 1)
{
    cede_wg wg = {0};
    limit_address_space_growth(0);
    errno = EDOM;
    int result = cede_wg_go(&wg, count_one, &ran);
    assert_true(result == -ENOMEM || result == -EAGAIN);
    assert_int_equal(errno, EDOM);
    assert_int_equal(cede_wg_wait(&wg, CEDE_NOWAIT), 0);

    limit_address_space_growth(UNLIMITED);
    assert_int_equal(cede_run(count_one, &ran), 0);
    assert_int_equal(ran, 1);
}
