#include "core/diag/reporter.h"
#include "core/sched/enter.h"
#include "core/sched/maxprocs.h"
#include "core/sched/task_life.h"

_Static_assert(sizeof(cede_stats) == 1024, "a new field comes out of the reserved room");

void cede_read_stats(cede_stats *out)
{
    if (!out) report_fatal("cede_read_stats: the pointer is null");
    runtime_configure();
    struct cgroup_cpu cgroup = maxprocs_read_cgroup();
    *out = (cede_stats){.cpu_limit = cgroup.limit,
                        .throttled_periods = cgroup.throttled_periods,
                        .throttled_ns = cgroup.throttled_ns,
                        .procs_source = (uint64_t)maxprocs_source()};

    struct task *self = runtime_enter(false);
    uint64_t ended = 0;
    FOR_EACH_P (p) ended += load_acquire(p->tasks_ended); /* first, so that the difference is never negative */
    sched_lock();
    out->tasks = tasks_started_by_plain_threads() - ended;
    out->threads = (uint64_t)m_count_all() + (uint64_t)runtime_helper_threads() + 1;
    out->queued_global = sched.shares.queued;
    out->queued_threads = (uint64_t)sched.shares.queued_threads;
    out->held = list_count(&sched.held);
    sched_unlock();
    FOR_EACH_P (p) {
        out->tasks += load_relaxed(p->tasks_started);
        out->steals += load_relaxed(p->steals);
        out->queued_local += runq_length(&p->runq);
        for (int i = 0; i < CEDE_DELAY_BUCKETS; i++) out->delays[i] += load_relaxed(p->delays[i]);
        out->delay_sum_us += load_relaxed(p->delay_sum_us);
    }
    runtime_leave(self);

    stacks_count(&out->stacks, &out->stack_bytes);
    out->procs = (uint64_t)p_count_wanted();
    out->kept_thread = load_relaxed(counters.kept_thread);
    out->switched = load_relaxed(counters.switched);
    out->borrowed = load_relaxed(counters.borrowed);
    out->backstops = load_relaxed(counters.backstops);
    out->declined = load_relaxed(counters.declined);
    out->cooperative = load_relaxed(counters.cooperative);
    out->handoffs = load_relaxed(counters.handoffs);
    out->preemptions = out->kept_thread + out->switched + out->borrowed + out->backstops;
}
