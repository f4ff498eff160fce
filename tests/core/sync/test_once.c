/* Doing something once. */
#include <stdatomic.h>

#include "tests/callers.h"

struct setup {
    cede_once once;
    atomic_int begun, finished;
};

static void set_up_slowly(void *arg)
{
    struct setup *setup = arg;
    setup->begun++;
    cede_sleep(CEDE_MS);
    setup->finished++;
}

static void rely_on_setup(void *arg)
{
    struct setup *setup = arg;
    assert_int_equal(cede_once_do(&setup->once, set_up_slowly, setup), 0);
    assert_int_equal(setup->finished, 1);
}

TEST(one_caller_runs_the_function_and_the_others_wait_for_it)
{
    FOR_EACH_CROWD(crowd)
    {
        for (int round = 0; round < 10; round++) {
            struct setup setup = {0};
            for (int i = 0; i < 8; i++) crowd_start_varied(&crowd, rely_on_setup, &setup);
            crowd_join(&crowd);
            rely_on_setup(&setup);
            assert_int_equal(setup.begun, 1);
        }
    }
}

TEST_EACH_CALLER(the_function_may_use_another_once, .procs = 1)
{
    cede_once outer = {0};
    struct setup inner = {0};
    assert_int_equal(cede_once_do(&outer, rely_on_setup, &inner), 0);
    assert_int_equal(inner.finished, 1);
}

TEST(a_refused_call_does_not_count, .procs = 1)
{
    struct setup setup = {0};
    assert_int_equal(cede_once_do(NULL, set_up_slowly, &setup), -EINVAL);
    assert_int_equal(cede_once_do(&setup.once, NULL, NULL), -EINVAL);
    rely_on_setup(&setup);
    assert_int_equal(cede_once_do(&setup.once, NULL, NULL), -EINVAL);
}
