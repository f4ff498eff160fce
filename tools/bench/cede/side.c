/* Tasks with cede's default settings. */
#include "tools/bench/side.h"

#include <stdlib.h>

#include "tools/bench/parallel/loops.h"
#include "workloads.h"

const struct workload *const side_workloads[] = {
    latency_workloads,    sharing_workloads,    fairness_workloads, component_workloads,
    libc_workloads,       preemption_workloads, task_workloads,     sync_workloads,
    select_workloads,     network_workloads,    http_workloads,     footprint_workloads,
    diagnostic_workloads, channel_workloads,    lock_workloads,     timer_workloads,
    family_workloads,     io_workloads,         call_workloads,     crew_workloads,
    tenant_workloads,     stopping_workloads,   weighted_workloads, program_workloads,
    crowd_workloads,      everyday_workloads,   loop_workloads,     NULL,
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

struct tenant *side_tenant(unsigned weight)
{
    return (struct tenant *)must_make_group((cede_group_opts){.weight = weight});
}

struct call {
    void (*task)(void *);
    void *arg;
};

static int make_call(void *allocated)
{
    struct call call = *(struct call *)allocated;
    free(allocated);
    call.task(call.arg);
    return 0;
}

void side_start_in(struct tenant *tenant, void (*task)(void *), void *arg)
{
    if (!tenant) {
        side_start(task, arg);
        return;
    }
    struct call *call = must_allocate(1, sizeof *call);
    *call = (struct call){task, arg};
    MUST(cede_group_go((cede_group *)tenant, make_call, call, CEDE_FOREVER));
}

void side_sleep(int64_t ns)
{
    cede_sleep(ns);
}

int side_procs(void)
{
    return cede_maxprocs(0);
}
