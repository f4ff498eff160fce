#include "preempt/blocked.h"

#include "core/sched/dispatch.h"
#include "core/sched/regroup.h"
#include "core/sched/retake.h"
#include "core/sched/sched.h"
#include "preempt/request.h"
#include "preempt/rescue.h"

/* A blocked thread loses its P after this long even if nobody wants it, so that sysmon can sleep. */
#define UNWANTED_SLEEP (10 * CEDE_MS)

/* A hidden futex is seldom a lock, so it gets one rescue, and only in a sleep this long. */
#define LONG_SLEEP (10 * CEDE_MS)

/* The CPU time that a thread may use to go from one blocking call to the next, and still count as blocked. */
#define BETWEEN_BLOCKING_CALLS (100 * CEDE_US)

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
    cpu_group_charge_running(m, sample->cpu_time, NULL);
    struct task *task = load_relaxed(m->task);
    sample->is_blocked = task && !load_relaxed(task->inside) && is_blocked(sample, &last, task, is_wanted);
    if (sample->is_blocked && m_count(M_QUEUED)) sample->futex = futex_wait_of(m->tid, load_relaxed(m->last_lock));
    sample->futex.is_hidden = false; /* it has not slept for long */
}

/* Charges the thread, and says whether it has computed since the last visit. */
static bool visit(struct m *m)
{
    int64_t before = m->visited_at;
    m->visited_at = os_thread_cpu_time(m->tid);
    if (m->visited_at != before) m->still_since = os_now();
    cpu_group_charge_running(m, m->visited_at, NULL);
    return m->visited_at - before > BETWEEN_BLOCKING_CALLS;
}

/* Says whether it has cost a read of /proc. */
static bool help_if_on_futex(struct m *m)
{
    if (!m_count(M_QUEUED) || m->visited_at == m->not_on_futex_at) return false;
    uint64_t schedtick = load_acquire(m->schedtick);
    struct futex_wait futex = futex_wait_of(m->tid, load_relaxed(m->last_lock));
    if (futex.is_hidden && os_now() - m->still_since < LONG_SLEEP) return true;
    if (!futex.address) m->not_on_futex_at = m->visited_at;
    if (!futex.address && !futex.is_hidden) return true;
    sched_lock();
    if (m->state == M_WITHOUT_P && load_relaxed(m->schedtick) == schedtick) {
        int64_t now = os_now();
        rescue_futex_holder(&futex, task_share(load_relaxed(m->task)), now);
        retake_for_urgent(now);
    }
    sched_unlock();
    return true;
}

bool watch_threads_without_p(void)
{
    enum { RECORDS_PER_TICK = 256, CLOCKS_PER_TICK = 16, SEARCHES_PER_TICK = 2 };
    static struct m *next;
    if (!m_count(M_WITHOUT_P)) return false;
    bool any_computes = false;
    if (!next) next = load_acquire(m_records);
    for (int records = 0, clocks = 0, searches = 0; next && records < RECORDS_PER_TICK; records++) {
        if (clocks == CLOCKS_PER_TICK || searches == SEARCHES_PER_TICK) break;
        struct m *m = next;
        next = m->next_record;
        struct task *task = load_racy(m->state) == M_WITHOUT_P ? load_relaxed(m->task) : NULL;
        if (!task || load_relaxed(task->inside)) continue;
        clocks++;
        any_computes |= visit(m);
        searches += load_relaxed(task->state) == TASK_WITHOUT_P && help_if_on_futex(m);
    }
    return any_computes;
}
