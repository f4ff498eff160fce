/* Tasks that compute between their waits, so that a second P has something to gain. */
#include <stdatomic.h>

#include "workloads.h"

enum { CREW = 8, STEPS_IN_ALL = 50000000 };

static long steps, jobs_each;
static _Atomic uint64_t checksum; /* keeps the work from being optimised away */

static void plan_jobs(long usual_steps)
{
    steps = argument(1, usual_steps);
    jobs_each = STEPS_IN_ALL / CREW / steps + 1;
}

static uint64_t work_on(uint64_t x)
{
    for (long i = 0; i < steps; i++) x = xorshift(x);
    return x;
}

static struct {
    cede_chan *jobs, *results;
} pool;

static void serve_jobs(void *unused)
{
    (void)unused;
    for (uint64_t job; cede_chan_recv(pool.jobs, &job, CEDE_FOREVER) == 0;)
        MUST(cede_chan_send(pool.results, &(uint64_t){work_on(job)}, CEDE_FOREVER));
}

static void hand_out_jobs(void *unused)
{
    (void)unused;
    for (uint64_t job = 1; job <= (uint64_t)(CREW * jobs_each); job++)
        MUST(cede_chan_send(pool.jobs, &job, CEDE_FOREVER));
    MUST(cede_chan_close(pool.jobs));
}

/* workers [STEPS]: a pool between two buffered channels. */
static void workers(void)
{
    enum { CAPACITY = 16 };
    plan_jobs(1000);
    pool.jobs = must_make_channel(sizeof(uint64_t), CAPACITY);
    pool.results = must_make_channel(sizeof(uint64_t), CAPACITY);
    int64_t start = measure_now();
    for (int i = 0; i < CREW; i++) MUST(cede_go(serve_jobs, NULL));
    MUST(cede_go(hand_out_jobs, NULL));
    for (long i = 0; i < CREW * jobs_each; i++) MUST(cede_chan_recv(pool.results, NULL, CEDE_FOREVER));
    report_time_each(start, CREW * jobs_each);
}

static void work_and_merge(void *mutex)
{
    static uint64_t merged;
    uint64_t own = 1;
    for (long i = 0; i < jobs_each; i++) {
        own = work_on(own);
        cede_mutex_lock(mutex);
        merged = work_on(merged + own);
        cede_mutex_unlock(mutex);
    }
    checksum += own;
}

/* mutex-work [STEPS]: as long outside the lock as under it. */
static void mutex_work(void)
{
    cede_mutex mutex = {0};
    plan_jobs(100);
    time_tasks(CREW, work_and_merge, &mutex, jobs_each);
}

static struct {
    cede_mutex lock;
    cede_cond all_came;
    long came;
} barrier;

static void work_in_phases(void *unused)
{
    (void)unused;
    uint64_t own = 1;
    for (long phase = 1; phase <= jobs_each; phase++) {
        own = work_on(own);
        cede_mutex_lock(&barrier.lock);
        if (++barrier.came == phase * CREW) cede_cond_broadcast(&barrier.all_came);
        while (barrier.came < phase * CREW) MUST(cede_cond_wait(&barrier.all_came, &barrier.lock, CEDE_FOREVER));
        cede_mutex_unlock(&barrier.lock);
    }
    checksum += own;
}

/* barrier [STEPS] */
static void phases(void)
{
    plan_jobs(1000);
    time_tasks(CREW, work_in_phases, NULL, jobs_each);
}

const struct workload crew_workloads[] = {
    {"workers", workers}, {"mutex-work", mutex_work}, {"barrier", phases}, {NULL, NULL}};
