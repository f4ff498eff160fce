#include "preempt/blocked.h"

#include "core/sched/sched.h"
#include "preempt/request.h"

/* A blocked thread loses its P after this long even if nobody wants it, so that sysmon can sleep. */
#define UNWANTED_SLEEP (10 * CEDE_MS)

/* A clock that stands still is only a hint: so does that of a thread which is throttled, or waits for a CPU. */
static bool is_blocked(struct sample *sample, const struct sample *last, struct task *task, bool is_wanted)
{
    struct m *m = sample->m;
    bool known = last->m == m;
    bool in_long_marked_call =
        known && load_relaxed(task->blocking_depth) && last->blocking_calls == sample->blocking_calls;
    if (in_long_marked_call && !load_relaxed(task->off_depth) && is_wanted) return true;
    if (known && sample->cpu_time - last->cpu_time > (sample->at - last->at) * 7 / 8) return false;
    if (os_thread_cpu_time(m->tid) != sample->cpu_time) return false;
    bool was_still = known && last->still_since && last->cpu_time == sample->cpu_time;
    sample->still_since = was_still ? last->still_since : sample->at;
    bool long_still = sample->at - sample->still_since >= UNWANTED_SLEEP;
    if (!long_still && !is_wanted) return false;
    int asleep = os_thread_asleep(m->tid);
    return asleep < 0 ? long_still || is_asked(m) : asleep; /* without /proc, time has to tell */
}

void sample_take(struct sample *sample, struct p *p, bool is_wanted, int64_t now)
{
    struct sample last = *sample;
    struct m *m = load_relaxed(p->m);
    *sample = (struct sample){.m = m, .at = now};
    if (!m) return;
    sample->schedtick = load_acquire(m->schedtick);
    sample->blocking_calls = load_relaxed(m->blocking_calls);
    sample->cpu_time = os_thread_cpu_time(m->tid);
    struct task *task = load_relaxed(m->task);
    sample->is_blocked = task && !load_relaxed(task->inside) && is_blocked(sample, &last, task, is_wanted);
    if (sample->is_blocked && m_count(M_QUEUED)) sample->futex = os_thread_place(m->tid).futex;
}
