/* Ms have the process's affinity, nice value and policy, and work under any of them. */
#include <dirent.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/support.h"

static void need_to_be_unfiltered(void)
{
    test_needs_native("a process with no threads but the program's");
    test_not_under(TSAN, "a process with no threads but the program's");
    if (status_field("Seccomp")) test_skip("a process without a seccomp filter");
}

static cpu_set_t affinity_of(int tid)
{
    cpu_set_t cpus;
    assert_int_equal(sched_getaffinity(tid, sizeof cpus, &cpus), 0);
    return cpus;
}

static cpu_set_t all_of_several_cpus(void)
{
    cpu_set_t cpus = affinity_of(0);
    if (CPU_COUNT(&cpus) < 2) test_skip("two CPUs");
    return cpus;
}

static cpu_set_t one_of(cpu_set_t cpus, int index)
{
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && index--) CPU_CLR(cpu, &cpus);
    return cpus;
}

static void confine(cpu_set_t cpus)
{
    assert_int_equal(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

/* Main first, as `taskset -a` goes. Returns for how many `visit` gave false. */
static int visit_threads(bool (*visit)(int tid, const cpu_set_t *), cpu_set_t cpus)
{
    DIR *threads = opendir("/proc/self/task");
    assert_non_null(threads);
    int failures = 0;
    for (struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.') failures += !visit((int)strtol(entry->d_name, NULL, 10), &cpus);
    closedir(threads);
    return failures;
}

/* Both take a thread that has ended meanwhile for a success. */
static bool set_affinity(int tid, const cpu_set_t *cpus)
{
    return sched_setaffinity(tid, sizeof *cpus, cpus) == 0 || errno == ESRCH;
}

static bool has_affinity(int tid, const cpu_set_t *cpus)
{
    cpu_set_t own;
    return sched_getaffinity(tid, sizeof own, &own) != 0 || CPU_EQUAL(&own, cpus);
}

/* ---- Changes from outside ---- */

TEST(an_affinity_that_is_given_to_every_thread_is_never_undone, .env = "CEDE_SLICE=1ms")
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    cpu_set_t all = all_of_several_cpus(), choices[] = {one_of(all, 0), all, one_of(all, 1)};
    struct spinners *spinners = spinners_start(4);
    EVENTUALLY(read_stats().kept_thread >= 20);
    /* For long enough that the runtime looks at the affinity too. */
    int64_t end = cede_after(1200 * CEDE_MS);
    for (size_t round = 0; round < 30 || cede_now() < end; round++) {
        cpu_set_t cpus = choices[round % COUNT_OF(choices)];
        int64_t threads = status_field("Threads");
        assert_int_equal(visit_threads(set_affinity, cpus), 0);
        cede_sleep(3 * CEDE_MS);
        /* As with taskset, a thread that is being created may be missed. */
        if (visit_threads(has_affinity, cpus)) assert_int_not_equal(status_field("Threads"), threads);
    }
    spinners_stop(spinners);
}

static atomic_int placed_thread;

static void place_own_thread(void *cpus)
{
    cede_lock_thread();
    confine(*(cpu_set_t *)cpus);
    placed_thread = gettid();
    cede_sleep_until(CEDE_FOREVER);
}

TEST(threads_follow_a_widened_affinity_unless_they_were_placed, .procs = 2)
{
    need_to_be_unfiltered();
    cpu_set_t all = all_of_several_cpus(), second = one_of(all, 1);
    confine(one_of(all, 0));
    struct spinners *spinners = spinners_start(3);
    assert_int_equal(cede_go(place_own_thread, &second), 0);
    EVENTUALLY(placed_thread);
    confine(all);
    EVENTUALLY(visit_threads(has_affinity, all) == 1);
    assert_true(has_affinity(placed_thread, &second));
    spinners_stop(spinners);
}

/* ---- The first use ---- */

static void *start_from_the_background(void *cpus)
{
    confine(*(cpu_set_t *)cpus);
    assert_int_equal(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}), 0);
    assert_int_equal(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1), 0);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    assert_true(has_affinity(0, cpus));
    return NULL;
}

static void use_first_from_the_background(void)
{
    cpu_set_t first = one_of(all_of_several_cpus(), 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, start_from_the_background, &first), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

static bool has_main_s_cpus_and_policy(int tid, const cpu_set_t *cpus)
{
    return has_affinity(tid, cpus) && sched_getscheduler(tid) == sched_getscheduler(0);
}

static bool has_main_s_nice_value(int tid, const cpu_set_t *unused)
{
    (void)unused;
    return getpriority(PRIO_PROCESS, (id_t)tid) == getpriority(PRIO_PROCESS, 0);
}

TEST(the_first_user_s_affinity_and_policy_are_not_passed_on)
{
    need_to_be_unfiltered();
    use_first_from_the_background();
    EVENTUALLY(visit_threads(has_main_s_cpus_and_policy, affinity_of(0)) == 0);
}

TEST(the_first_user_s_nice_value_is_not_passed_on)
{
    need_to_be_unfiltered();
    if (setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - 1) != 0) test_skip("permission to be less nice");
    use_first_from_the_background();
    EVENTUALLY(visit_threads(has_main_s_nice_value, affinity_of(0)) == 0);
}

/* ---- Real time ---- */

static int loop_for_ever(void *unused)
{
    (void)unused;
    for (volatile bool goes_on = true; goes_on;) continue;
    return 0;
}

static int loop_stoppably(void *unused)
{
    return cede_stoppable(loop_for_ever, unused);
}

static void take_one_cpu_in_real_time(void)
{
    need_to_be_unfiltered();
    confine(one_of(affinity_of(0), 0));
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) != 0) test_skip("permission to run in real time");
}

TEST(a_budget_ends_a_loop_under_sched_fifo_on_one_cpu, .seconds = 10)
{
    take_one_cpu_in_real_time();
    cede_group *tenant = cede_group_new(&(cede_group_opts){.weight = 100, .cpu_budget = 20 * CEDE_MS});
    assert_int_equal(cede_group_go(tenant, loop_stoppably, NULL, CEDE_FOREVER), 0);
    assert_int_equal(cede_group_wait(tenant, CEDE_FOREVER), -CEDE_EBUDGET);
    cede_group_free(tenant);
}

static void sleep_beside_loops(void)
{
    struct spinners *spinners = spinners_start(2);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

TEST(sleepers_wake_beside_loops_under_sched_fifo_on_one_cpu, .seconds = 10)
{
    take_one_cpu_in_real_time();
    sleep_beside_loops();
    run_in_task(sleep_beside_loops);
}
