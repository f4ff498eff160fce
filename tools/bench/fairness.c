/* Who gets the CPU when tasks compete for it: the figures of the scheduling contract. */
#include <stdlib.h>

#include "loops.h"
#include "side.h"
#include "tools/common/spin.h"

static void nap_briefly(void *counter)
{
    for (;; side_sleep(1)) spin_counting(&((struct counter *)counter)->rounds, 3 * MS);
}

/* shares [LOOPS]: the CPU time of a task that sleeps 1 ns every 3 ms, as a multiple of a tight loop's. */
static void shares(void)
{
    static struct counter napper;
    int count = (int)argument(1, 8);
    spin_calibrate();
    struct counter *loops = loops_start(NULL, count);
    side_start(nap_briefly, &napper);
    side_sleep(WINDOW);
    report("times=%.3f", loops_cpu_time(&napper, 1) / (loops_cpu_time(loops, count) / count));
}

#define SHORT_WORK (20 * US)

static void work_and_start_next(void *unused)
{
    spin_for(SHORT_WORK);
    side_start(work_and_start_next, unused);
}

static void wake_and_work(void *unused)
{
    (void)unused;
    for (;; spin_for(SHORT_WORK)) side_sleep(MS);
}

/* Reports the part of the process's CPU time that two loops for each P keep. */
static void flood_with(void (*task)(void *), long usual_for_each_p)
{
    int count = 2 * side_procs();
    spin_calibrate();
    struct counter *loops = loops_start(NULL, count);
    for (long left = argument(1, usual_for_each_p * side_procs()); left; left--) side_start(task, NULL);
    double kept = loops_cpu_time(loops, count);
    int64_t used = measure_cpu_time();
    side_sleep(WINDOW);
    report("part=%.3f", (loops_cpu_time(loops, count) - kept) / (double)(measure_cpu_time() - used));
}

/* flood-tasks [CHAINS] */
static void flood_of_tasks(void)
{
    flood_with(work_and_start_next, 8);
}

/* flood-wakes [SLEEPERS]: each is light, but together they want four times the CPU that there is. */
static void flood_of_wake_ups(void)
{
    flood_with(wake_and_work, 200);
}

struct job {
    int64_t length, submitted;
    _Atomic int64_t began;
};

static atomic_long jobs_done;

static void run_job(void *arg)
{
    struct job *job = arg;
    job->began = measure_now();
    spin_for(job->length);
    jobs_done++;
}

/* newcomer [JOBS]: how long an empty job waits to begin, behind jobs of a second from the same starter and function.
 * One that has not begun by the end counts with its wait so far. */
static void newcomer(void)
{
    enum { PAUSE = 10 * MS, MOST = WINDOW / PAUSE };
    static struct job slow = {.length = 1000 * MS}, quick[MOST];
    spin_calibrate();
    for (long left = argument(0, 400); left; left--) side_start(run_job, &slow);
    side_sleep(10 * PAUSE);
    size_t n = 0;
    for (int64_t start = measure_now(); n < MOST && measure_now() - start < WINDOW; side_sleep(PAUSE)) {
        quick[n].submitted = measure_now();
        side_start(run_job, &quick[n++]);
    }
    side_sleep(10 * PAUSE);
    int64_t waits[MOST], end = measure_now();
    for (size_t i = 0; i < n; i++) waits[i] = (quick[i].began ? quick[i].began : end) - quick[i].submitted;
    report_durations(waits, n);
}

/* jobs [COUNT]: the kernel's highest count of threads, while jobs of 30 ms that were started together all finish. */
static void jobs(void)
{
    static struct job job = {.length = 30 * MS};
    long count = argument(1, 10000), peak = 0;
    spin_calibrate();
    int64_t start = measure_now();
    for (long i = 0; i < count; i++) side_start(run_job, &job);
    do {
        side_sleep(20 * MS);
        long threads = measure_status("Threads");
        if (threads > peak) peak = threads;
    } while (jobs_done < count);
    report("threads=%ld", peak);
    report_time(start);
}

static int64_t loops_began;

/* The wait for its first slice counts, and so does the one that the window ends in. */
static void time_longest_wait(void *longest)
{
    for (int64_t last = loops_began, now; last - loops_began < 2 * WINDOW; last = now) {
        now = measure_now();
        if (now - last > *(int64_t *)longest) *(int64_t *)longest = now - last;
    }
    jobs_done++;
}

/* loop-wait [LOOPS]: the longest that each of so many tight loops stands still. */
static void loop_wait(void)
{
    long count = argument(1, 100);
    int64_t *longest = must_allocate((size_t)count, sizeof *longest);
    loops_began = measure_now();
    for (long i = 0; i < count; i++) side_start(time_longest_wait, &longest[i]);
    for (side_sleep(2 * WINDOW); jobs_done < count;) side_sleep(10 * MS);
    report_durations(longest, (size_t)count);
    free(longest);
}

const struct workload fairness_workloads[] = {
    {"shares", shares},
    {"flood-tasks", flood_of_tasks},
    {"flood-wakes", flood_of_wake_ups},
    {"newcomer", newcomer},
    {"jobs", jobs},
    {"loop-wait", loop_wait},
    {NULL, NULL},
};
