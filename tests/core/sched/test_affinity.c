/* A thread's affinity is the program's own. */
#include <sched.h>

#include "tests/support.h"

enum { TASKS = 4, PREEMPTIONS = 40 };

static void keep_checking_affinity(void *confines_itself)
{
    cpu_set_t expected, seen;
    assert_int_equal(sched_getaffinity(0, sizeof expected, &expected), 0);
    if (confines_itself) {
        cede_lock_thread(); /* so that the thread ends with the task */
        int cpu = sched_getcpu();
        CPU_ZERO(&expected);
        CPU_SET(cpu, &expected);
        assert_int_equal(sched_setaffinity(0, sizeof expected, &expected), 0);
    }
    while (read_stats().kept_thread < PREEMPTIONS) {
        compute_for(CEDE_MS);
        assert_int_equal(sched_getaffinity(0, sizeof seen, &seen), 0);
        assert_true(CPU_EQUAL(&seen, &expected));
    }
}

TEST(preemption_leaves_a_threads_affinity_as_it_was, .env = "CEDE_SLICE=1ms")
{
    cede_wg tasks = {0};
    for (int i = 0; i < TASKS; i++) start_task(&tasks, keep_checking_affinity, i % 2 ? &tasks : NULL);
    join_tasks(&tasks);
}
