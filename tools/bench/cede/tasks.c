/* The cost of starting tasks and of switching between them. */
#include <err.h>

#include "workloads.h"

enum { YIELDS = 3000000, SPAWNS = 1000000, FAN_OUT = 10 };

static void report_peak_memory(void)
{
    report("peak_mib=%.1f", (double)peak_memory() / (1024 * 1024));
}

static void keep_yielding(void *unused)
{
    (void)unused;
    for (int i = 0; i < YIELDS; i++) cede_yield();
}

static void yield(void)
{
    time_tasks(2, keep_yielding, NULL, YIELDS);
}

/* With nobody waiting, so the task is never asked to give way. The loop's own cost is included. */
static void checkpoint(void)
{
    enum { CALLS = 200000000 };
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) cede_checkpoint();
    report_time_each(start, CALLS);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

/* spawn [BATCH]: a million tasks, with a wait after each batch; or one batch of more. */
static void spawn(void)
{
    long batch = argument(1, SPAWNS);
    long batches = batch < SPAWNS ? SPAWNS / batch : 1;
    long peak_before = peak_memory();
    cede_wg group = {0};
    int64_t start = measure_now();
    for (long round = 0; round < batches; round++) {
        for (long i = 0; i < batch; i++) MUST(cede_wg_go(&group, do_nothing, NULL));
        MUST(cede_wg_wait(&group, CEDE_FOREVER));
    }
    report_time_each(start, batches * batch);
    report_peak_memory();
    report_peak_each(peak_before, batch);
}

static void spawn_and_wait(void *unused)
{
    (void)unused;
    cede_wg group = {0};
    start_tasks(&group, SPAWNS, do_nothing, NULL);
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
}

static void thread_spawn(void)
{
    time_threads(1, spawn_and_wait, NULL, SPAWNS);
}

struct range {
    cede_chan *parent;
    int64_t first;
    int64_t size;
};

static void send_sum(void *arg);

/* Starts a task for each part of the range, and adds up their answers. */
static int64_t sum_in_parts(int64_t first, int64_t size, int count)
{
    struct range parts[FAN_OUT];
    cede_chan *answers = must_make_channel(sizeof(int64_t), (size_t)count);
    int64_t each = size / count;
    for (int i = 0; i < count; i++) {
        parts[i] = (struct range){answers, first + i * each, each};
        MUST(cede_go(send_sum, &parts[i]));
    }
    int64_t sum = 0;
    for (int i = 0; i < count; i++) {
        int64_t answer;
        MUST(cede_chan_recv(answers, &answer, CEDE_FOREVER));
        sum += answer;
    }
    cede_chan_free(answers);
    return sum;
}

static void send_sum(void *arg)
{
    const struct range *range = arg;
    int64_t sum = range->size == 1 ? range->first : sum_in_parts(range->first, range->size, FAN_OUT);
    MUST(cede_chan_send(range->parent, &sum, CEDE_FOREVER));
}

/* A tree of tasks with a million leaves. */
static void skynet(void)
{
    int64_t start = measure_now();
    if (sum_in_parts(0, 1000000, 1) != 499999500000) errx(1, "skynet: wrong sum");
    report_time(start);
    report_peak_memory();
}

const struct workload task_workloads[] = {
    {"yield", yield}, {"checkpoint", checkpoint}, {"spawn", spawn}, {"thread-spawn", thread_spawn}, {"skynet", skynet},
    {NULL, NULL},
};
