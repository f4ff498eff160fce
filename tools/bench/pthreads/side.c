/* A plain thread for each task. "P" is the number of CPUs that the process is confined to. */
#include "tools/bench/side.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

const struct workload *const side_workloads[] = {latency_workloads,  network_workloads,   sharing_workloads,
                                                 fairness_workloads, component_workloads, libc_workloads,
                                                 tenant_workloads,   stopping_workloads,  NULL};

struct call {
    void (*task)(void *);
    void *arg;
};

static void *make_call(void *allocated)
{
    struct call call = *(struct call *)allocated;
    free(allocated);
    call.task(call.arg);
    return NULL;
}

void side_run(void (*body)(void))
{
    body();
}

void side_start(void (*task)(void *), void *arg)
{
    struct call *call = must_allocate(1, sizeof *call);
    *call = (struct call){task, arg};
    pthread_t thread;
    must(-pthread_create(&thread, NULL, make_call, call), "pthread_create");
    pthread_detach(thread);
}

struct tenant *side_tenant(unsigned weight)
{
    (void)weight;
    return NULL;
}

void side_start_in(struct tenant *tenant, void (*task)(void *), void *arg)
{
    (void)tenant;
    side_start(task, arg);
}

void side_sleep(int64_t ns)
{
    sleep_thread(ns);
}

int side_procs(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) err(1, "sched_getaffinity");
    return CPU_COUNT(&allowed);
}
