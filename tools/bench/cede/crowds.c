/* Costs that must not grow with what the rest of the process is doing. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "workloads.h"

static cede_wg not_waiting;

static void wait_on_own_group(void *group)
{
    cede_wg_done(&not_waiting);
    MUST(cede_wg_wait(group, CEDE_FOREVER));
}

/* The order in which the tasks began to wait would find each at the front of any queue. */
static long *shuffled_indexes(long count)
{
    long *indexes = must_allocate((size_t)count, sizeof *indexes);
    uint64_t random = 1;
    for (long i = 0; i < count; i++) {
        random = xorshift(random);
        long other = (long)(random % (uint64_t)(i + 1));
        indexes[i] = indexes[other];
        indexes[other] = i;
    }
    return indexes;
}

/* wg-waiters [TASKS]: from the first wake to the end of the last task. */
static void group_waiters(void)
{
    long tasks = argument(1, 40000), *order = shuffled_indexes(tasks);
    cede_wg all = {0}, *groups = must_allocate((size_t)tasks, sizeof *groups);
    cede_wg_add(&not_waiting, (int)tasks);
    for (long i = 0; i < tasks; i++) {
        cede_wg_add(&groups[i], 1);
        MUST(cede_wg_go(&all, wait_on_own_group, &groups[i]));
    }
    MUST(cede_wg_wait(&not_waiting, CEDE_FOREVER));
    int64_t start = measure_now();
    for (long i = 0; i < tasks; i++) cede_wg_done(&groups[order[i]]);
    MUST(cede_wg_wait(&all, CEDE_FOREVER));
    report_time_each(start, tasks);
    free(groups);
    free(order);
}

static void block_for_good(void *unused)
{
    (void)unused;
    for (;;) pause();
}

static void run_beside_blocked_task(const char *workload)
{
    MUST(cede_go(block_for_good, NULL));
    cede_sleep(50 * CEDE_MS);
    find_workload(workload)->run();
}

static void blocked_checkpoint(void)
{
    run_beside_blocked_task("checkpoint");
}

static void blocked_mutex(void)
{
    run_beside_blocked_task("mutex");
}

enum { CONTENTIONS = 20000 };

static void contend_now_and_then(void *mutex)
{
    long lockings = argument(1, 100);
    for (int round = 0; round < CONTENTIONS; round++) {
        cede_mutex_lock(mutex);
        cede_yield();
        cede_mutex_unlock(mutex);
        cede_yield();
        for (long i = 1; i < lockings; i++) {
            cede_mutex_lock(mutex);
            cede_mutex_unlock(mutex);
        }
    }
}

/* mutex-seldom [LOCKINGS]: one locking in so many is held across a yield. */
static void mutex_seldom(void)
{
    cede_mutex mutex = {0};
    time_tasks(2, contend_now_and_then, &mutex, CONTENTIONS * argument(1, 100));
}

static int wait_on_own_mutex(void *mutex)
{
    cede_wg_done(&not_waiting);
    cede_mutex_lock(mutex);
    return 0;
}

static _Atomic int64_t computed;

static int compute_until_canceled(void *unused)
{
    int64_t before = measure_thread_cpu_time();
    while (!cede_canceled()) {
    }
    computed += measure_thread_cpu_time() - before;
    return unused != NULL;
}

/* tenant-mutexes [TASKS]: the CPU time that is not the loops', in half a second. */
static void tenant_mutexes(void)
{
    long tasks = argument(1, 100);
    cede_mutex *mutexes = must_allocate((size_t)tasks, sizeof *mutexes);
    cede_group *waiters = must_make_group((cede_group_opts){.weight = 100});
    cede_wg_add(&not_waiting, (int)tasks);
    for (long i = 0; i < tasks; i++) {
        cede_mutex_lock(&mutexes[i]);
        MUST(cede_group_go(waiters, wait_on_own_mutex, &mutexes[i], CEDE_FOREVER));
    }
    MUST(cede_wg_wait(&not_waiting, CEDE_FOREVER));
    int64_t before = measure_cpu_time();
    cede_group *loops = must_make_group((cede_group_opts){.weight = 100});
    for (int i = 0; i <= cede_maxprocs(0); i++) MUST(cede_group_go(loops, compute_until_canceled, NULL, CEDE_FOREVER));
    cede_sleep(500 * CEDE_MS);
    cede_group_free(loops);
    report("cpu_us=%" PRId64, (measure_cpu_time() - before - computed) / US);
    for (long i = 0; i < tasks; i++) cede_mutex_unlock(&mutexes[i]);
    cede_group_free(waiters);
    free(mutexes);
}

const struct workload crowd_workloads[] = {
    {"wg-waiters", group_waiters},  {"blocked-checkpoint", blocked_checkpoint}, {"blocked-mutex", blocked_mutex},
    {"mutex-seldom", mutex_seldom}, {"tenant-mutexes", tenant_mutexes},         {NULL, NULL},
};
