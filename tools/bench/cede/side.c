/* Tasks with cede's default settings. */
#include "tools/bench/side.h"

#include "workloads.h"

const struct workload *const side_workloads[] = {
    latency_workloads,   sharing_workloads,    fairness_workloads, component_workloads, preemption_workloads,
    task_workloads,      sync_workloads,       select_workloads,   network_workloads,   http_workloads,
    footprint_workloads, diagnostic_workloads, channel_workloads,  lock_workloads,      timer_workloads,
    family_workloads,    io_workloads,         call_workloads,     crew_workloads,      NULL,
};

static void call_body(void *body)
{
    (*(void (**)(void))body)();
}

void side_run(void (*body)(void))
{
    MUST(cede_run(call_body, &body));
}

void side_start(void (*task)(void *), void *arg)
{
    MUST(cede_go(task, arg));
}

void side_sleep(int64_t ns)
{
    cede_sleep(ns);
}

int side_procs(void)
{
    return cede_maxprocs(0);
}
