#include "tests/tenants.h"

#include <time.h>

cede_group *must_be_group(cede_group *group)
{
    assert_non_null(group);
    return group;
}

void start_in(cede_group *group, int count, cede_group_fn *fn, void *arg)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(cede_group_go_with(group, fn, arg, &(cede_opts){.movable = test_movable}, CEDE_FOREVER), 0);
}

int loop_until_canceled(void *unused)
{
    (void)unused;
    while (!cede_canceled()) continue;
    return 0;
}

void await_cpu_time(cede_group *group, int64_t cpu_time)
{
    int64_t enough = cede_group_cpu_time(group) + cpu_time;
    EVENTUALLY(cede_group_cpu_time(group) >= enough);
}

int64_t thread_cpu_ns(void)
{
    struct timespec time;
    assert_int_equal(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time), 0);
    return time.tv_sec * CEDE_SEC + time.tv_nsec;
}
