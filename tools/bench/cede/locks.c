/* The cost of the other ways to wait for a task, and of a mutex that has waiters. */
#include <err.h>

#include "workloads.h"

enum { RIVALS = 8, RW_LOCKINGS = 2000000, TURNS = 1000000, HOLDS = 100000 };

static cede_mutex mutex;
static long count;
static long lockings_per_write;

static void expect_count(long expected)
{
    if (count != expected) errx(1, "the count is %ld, not %ld", count, expected);
}

static void mostly_read(void *lock)
{
    long seen = 0;
    for (long i = 0, next_write = 0; i < RW_LOCKINGS; i++) {
        if (i == next_write) {
            next_write += lockings_per_write;
            cede_rwlock_wrlock(lock);
            count++;
        } else {
            cede_rwlock_rdlock(lock);
            if (count < seen) errx(1, "rwlock: the count fell");
            seen = count;
        }
        cede_rwlock_unlock(lock);
    }
}

/* rwlock [LOCKINGS_PER_WRITE] */
static void rwlock(void)
{
    lockings_per_write = argument(1, 1000);
    cede_rwlock lock = {0};
    time_tasks(RIVALS, mostly_read, &lock, RW_LOCKINGS);
    expect_count(RIVALS * ((RW_LOCKINGS - 1) / lockings_per_write + 1));
}

static void take_turns(void *changed)
{
    static int players;
    cede_mutex_lock(&mutex);
    int me = players++;
    for (int i = 0; i < TURNS; i++) {
        while (count % 2 != me) MUST(cede_cond_wait(changed, &mutex, CEDE_FOREVER));
        count++;
        cede_cond_signal(changed);
    }
    cede_mutex_unlock(&mutex);
}

static void cond(void)
{
    cede_cond changed = {0};
    time_tasks(2, take_turns, &changed, TURNS);
    expect_count(2L * TURNS);
}

static void yield_under_lock(void *unused)
{
    (void)unused;
    for (int i = 0; i < HOLDS; i++) {
        cede_mutex_lock(&mutex);
        count++;
        cede_yield();
        cede_mutex_unlock(&mutex);
    }
}

static void mutex_yield(void)
{
    time_tasks(RIVALS, yield_under_lock, NULL, HOLDS);
    expect_count((long)RIVALS * HOLDS);
}

static void lock_once(void *not_waiting)
{
    cede_wg_done(not_waiting);
    cede_mutex_lock(&mutex);
    count++;
    cede_mutex_unlock(&mutex);
}

/* mutex-waiters [TASKS]: from the start of the first to the end of the last. All wait before any gets the lock. */
static void mutex_waiters(void)
{
    long tasks = argument(1, 100000);
    cede_wg group = {0};
    cede_wg not_waiting = {0};
    cede_wg_add(&not_waiting, (int)tasks);
    cede_mutex_lock(&mutex);
    int64_t start = measure_now();
    start_tasks(&group, tasks, lock_once, &not_waiting);
    MUST(cede_wg_wait(&not_waiting, CEDE_FOREVER));
    cede_mutex_unlock(&mutex);
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time_each(start, tasks);
    expect_count(tasks);
}

static void count_one(void *unused)
{
    (void)unused;
    count++;
}

static void once(void)
{
    enum { CALLS = 100000000 };
    static cede_once first;
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) MUST(cede_once_do(&first, count_one, NULL));
    report_time_each(start, CALLS);
    expect_count(1);
}

/* Nobody has to wait here; `spawn 100` has a wait group on which a task parks. */
static void wait_group(void)
{
    enum { ROUNDS = 10000000 };
    static cede_wg group;
    int64_t start = measure_now();
    for (int i = 0; i < ROUNDS; i++) {
        cede_wg_add(&group, 1);
        cede_wg_done(&group);
        MUST(cede_wg_wait(&group, CEDE_FOREVER));
    }
    report_time_each(start, ROUNDS);
}

const struct workload lock_workloads[] = {
    {"rwlock", rwlock},
    {"cond", cond},
    {"mutex-yield", mutex_yield},
    {"mutex-waiters", mutex_waiters},
    {"once", once},
    {"waitgroup", wait_group},
    {NULL, NULL},
};
