/* What cede's workloads share. */
#include <pthread.h>

#include "workloads.h"

void *must_exist(void *made, const char *what)
{
    if (!made) fail_with(ENOMEM, what);
    return made;
}

cede_chan *must_make_channel(size_t elem_size, size_t capacity)
{
    return must_exist(cede_chan_new(elem_size, capacity), "cede_chan_new");
}

cede_group *must_make_group(cede_group_opts opts)
{
    return must_exist(cede_group_new(&opts), "cede_group_new");
}

void start_tasks(cede_wg *group, long count, cede_fn *task, void *arg)
{
    for (long i = 0; i < count; i++) MUST(cede_wg_go(group, task, arg));
}

void time_tasks(long count, cede_fn *task, void *arg, long operations_each)
{
    cede_wg group = {0};
    int64_t start = measure_now();
    start_tasks(&group, count, task, arg);
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time_each(start, count * operations_each);
}

struct crew {
    cede_fn *body;
    void *arg;
    cede_wg running;
};

static void *run_body(void *arg)
{
    struct crew *crew = arg;
    crew->body(crew->arg);
    cede_wg_done(&crew->running);
    return NULL;
}

void time_threads(long count, cede_fn *body, void *arg, long operations_each)
{
    struct crew crew = {.body = body, .arg = arg};
    cede_wg_add(&crew.running, (int)count);
    int64_t start = measure_now();
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        must(-pthread_create(&thread, NULL, run_body, &crew), "pthread_create");
        pthread_detach(thread);
    }
    MUST(cede_wg_wait(&crew.running, CEDE_FOREVER));
    report_time_each(start, count * operations_each);
}

long peak_memory(void)
{
    return measure_status("VmHWM") * 1024;
}

void report_peak_each(long peak_before, long items)
{
    report("bytes=%.1f", (double)(peak_memory() - peak_before) / (double)items);
}
