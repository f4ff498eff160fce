/* A thread's affinity is the program's own. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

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

static atomic_bool stop_waiting;

static void *compute_until_stopped(void *unused)
{
    while (!stop_waiting) continue;
    return unused;
}

static void yield_the_thread_until_stopped(void *unused)
{
    (void)unused;
    while (!stop_waiting) sched_yield();
}

static void yield_and_stop(void *unused)
{
    (void)unused;
    for (int i = 0; i < 30; i++) cede_yield();
    stop_waiting = true;
}

/* Beside busy threads it runs for microseconds at a time, and so no tick finds it running. */
TEST(a_loop_around_sched_yield_loses_its_p_on_a_busy_cpu, .procs = 1)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    assert_int_equal(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    pthread_t rival;
    assert_int_equal(pthread_create(&rival, NULL, compute_until_stopped, NULL), 0);
    cede_wg tasks = {0};
    start_task(&tasks, yield_the_thread_until_stopped, NULL);
    start_task(&tasks, yield_and_stop, NULL);
    join_tasks(&tasks);
    assert_int_equal(pthread_join(rival, NULL), 0);
}
