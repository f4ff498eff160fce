/* CEDE_DEBUG=schedtrace: the summary line is Go's, field for field, so that scripts written for that still work. */
#include <unistd.h>

#include "core/base/settings.h"
#include "core/diag/groups.h"
#include "core/diag/inspect.h"
#include "core/diag/schedtrace.h"

static void print_counters(struct output *out, const cede_stats *stats)
{
    static cede_stats last;
    output_print(out,
                 "  preemptions: keptthread=%lu switched=%lu borrowed=%lu backstops=%lu cooperative=%lu declined=%lu "
                 "handoffs=%lu steals=%lu\n",
                 stats->kept_thread, stats->switched, stats->borrowed, stats->backstops, stats->cooperative,
                 stats->declined, stats->handoffs, stats->steals);
    /* The first line has nothing before it; and another cgroup may have come to set the limit. */
    if (!last.procs || stats->throttled_periods < last.throttled_periods) last = *stats;
    long hundredths = (long)(stats->cpu_limit * 100 + 0.5);
    output_print(out, "  cgroup: limit=%ld.%02ld throttledperiods=%lu throttled=%ldms\n", hundredths / 100,
                 hundredths % 100, stats->throttled_periods - last.throttled_periods,
                 (stats->throttled_ns - last.throttled_ns) / CEDE_MS);
    last = *stats;
}

static void print_ps_and_ms(struct output *out)
{
    FOR_EACH_P (p) {
        struct m *m = load_relaxed(p->m);
        if (!m && p_is_surplus(p)) continue;
        output_print(out, m ? "  P%d: status=running m=%d" : "  P%d: status=idle m=nil", p->id, m ? m->tid : 0);
        output_print(out, " runqsize=%zu timerslen=%u\n", runq_length(&p->runq),
                     load_relaxed(p->timers.count) + load_relaxed(p->call_timers.count));
    }
    for (struct m *m = load_acquire(m_records); m; m = m->next_record) {
        struct p *p = load_relaxed(m->p);
        struct task *task = load_relaxed(m->task);
        if (!m->tid) continue;
        output_print(out, p ? "  M%d: p=%d" : "  M%d: p=nil", m->tid, p ? p->id : 0);
        output_print(out, task ? " curg=%lu" : " curg=nil", task ? load_racy(task->id) : 0);
        output_print(out, " spinning=%s\n", p && load_racy(p->spinning) ? "true" : "false");
    }
}

static bool print_task(struct task *task, void *out)
{
    struct snapshot snapshot;
    inspect_begin(NULL, false); /* task by task, so that a full stderr holds up no other report */
    bool is_alive = inspect_task(task, &snapshot, NULL);
    inspect_end();
    if (!is_alive) return true;
    char name[NAME_SHOWN];
    name_show(name, snapshot.name);
    output_print(out, "  G%lu: status=", snapshot.id);
    snapshot_print_state(out, &snapshot);
    output_print(out, snapshot.tid ? " m=%d" : " m=nil", snapshot.tid);
    output_print(out, " name=\"%s\"\n", name);
    return true;
}

void schedtrace_print(int64_t elapsed)
{
    static struct output out;
    out = (struct output){.fd = STDERR_FILENO};
    cede_stats stats;
    cede_read_stats(&stats);
    int idle = p_count(P_IDLE);
    /* Work waits, and no P is free to look for it. */
    bool needs_spinner = !idle && stats.queued_global + stats.queued_local;
    output_print(&out,
                 "SCHED %ldms: gomaxprocs=%lu idleprocs=%d threads=%lu spinningthreads=%d needspinning=%d "
                 "idlethreads=%d runqueue=%lu [",
                 elapsed / CEDE_MS, stats.procs, idle, stats.threads, load_relaxed(sched.searching), needs_spinner,
                 m_count_free(), stats.queued_global + stats.held);
    for (uint64_t id = 0; id < stats.procs; id++) output_print(&out, id ? " %zu" : "%zu", runq_length(&procs[id].runq));
    output_print(&out, "]\n");
    if (settings.sched_detail) {
        print_counters(&out, &stats);
        print_ps_and_ms(&out);
        groups_print(&out, "  ");
        tasks_visit(print_task, &out);
    }
    output_flush(&out);
}
