#include "core/diag/diag.h"
#include "core/sched/enter.h"
#include "platform/cgroup.h"

_Static_assert(sizeof(cede_stats) == 1024, "a new field comes out of the reserved room");

int runtime_helper_threads(void)
{
    return runtime_is_started() ? 2 + reporter_is_running() : 0;
}

void stats_note_delay(struct p *p, int64_t ready_at, unsigned weight)
{
    uint64_t microseconds = (uint64_t)max64(os_now() - ready_at, 0) / CEDE_US;
    int64_t bucket = microseconds ? 64 - __builtin_clzll(microseconds) : 0;
    BUMP(p->delays[min64(bucket, CEDE_DELAY_BUCKETS - 1)], weight);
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
    out->threads = (uint64_t)sched.ms + (uint64_t)runtime_helper_threads() + 1;
    out->queued_global = list_count(&sched.woken) + list_count(&sched.returning) + list_count(&sched.ready.tasks) +
                         list_count(&sched.interrupted.tasks) + list_count(&sched.spent.tasks);
    out->queued_threads = (uint64_t)sched.queued_threads;
    out->held = list_count(&sched.held);
    sched_unlock();
    FOR_EACH_P (p) {
        out->tasks += PEEK(p->tasks_started);
        out->steals += PEEK(p->steals);
        out->queued_local += runq_length(&p->runq);
        for (int i = 0; i < CEDE_DELAY_BUCKETS; i++) out->delays[i] += PEEK(p->delays[i]);
    }
    runtime_leave(self);

    stacks_count(&out->stacks, &out->stack_bytes);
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
