#include "core/enter.h"
#include "platform/cgroup.h"

_Static_assert(sizeof(cede_stats) == 1024, "a new field comes out of the reserved room");

/* main, and once the runtime has started, sysmon and the spawner. */
static uint64_t threads_besides_ms(void)
{
    return runtime_is_started() ? 3 : 1;
}

void cede_read_stats(cede_stats *out)
{
    if (!out) report_fatal("cede_read_stats: the pointer is null");
    runtime_configure();
    struct cgroup_cpu cgroup = cgroup_read_cpu("");
    *out = (cede_stats){.cpu_limit = cgroup.limit,
                        .throttled_periods = cgroup.throttled_periods,
                        .throttled_ns = cgroup.throttled_ns,
                        .procs_source = (uint64_t)PEEK(sched.procs_source)};

    struct task *self = runtime_enter(false);
    uint64_t ended = 0;
    FOR_EACH_P (p) ended += LOAD_ACQUIRE(p->tasks_ended); /* first, so that the difference is never negative */
    sched_lock();
    out->tasks = sched.plain_tasks_started - ended;
    out->threads = (uint64_t)sched.ms + threads_besides_ms();
    sched_unlock();
    FOR_EACH_P (p) {
        out->tasks += PEEK(p->tasks_started);
        out->steals += PEEK(p->steals);
    }
    runtime_leave(self);

    out->procs = (uint64_t)PEEK(sched.proc_count);
    out->kept_thread = PEEK(counters.kept_thread);
    out->switched = PEEK(counters.switched);
    out->borrowed = PEEK(counters.borrowed);
    out->backstops = PEEK(counters.backstops);
    out->declined = PEEK(counters.declined);
    out->cooperative = PEEK(counters.cooperative);
    out->handoffs = PEEK(counters.handoffs);
    out->preemptions = out->kept_thread + out->switched + out->borrowed + out->backstops;
}
