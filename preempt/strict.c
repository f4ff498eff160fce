/* Whoever has yet to wake a P is inside the runtime, or in the scheduler. So work is stranded if it is there while
 * every M with a P stays outside, in one run. */
#include "preempt/strict.h"

#include "core/sched/sched.h"
#include "core/sched/steal.h"

/* The sum of the schedticks, or 0 if some M may be about to wake a P. */
static uint64_t runs_outside(void)
{
    uint64_t sum = 1;
    FOR_EACH_P (p) {
        struct m *m = load_relaxed(p->m);
        if (!m) continue;
        sum += atomic_load(&m->schedtick);
        struct task *task = atomic_load(&m->task);
        if (!task || atomic_load(&task->inside)) return 0;
    }
    return sum;
}

static bool work_is_stranded(void)
{
    if (!p_count(P_IDLE) || p_count(P_NEEDS_M) || !m_can_be_had()) return false;
    return shares_have_work(&sched.shares) ? !sched_spinners() : !atomic_load(&sched.searching) && steal_any_queued();
}

void strict_check(void)
{
    uint64_t before = work_is_stranded() ? runs_outside() : 0;
    if (!before || !work_is_stranded() || runs_outside() != before) return;

    report_fatal("strict mode: a task waits while a P is idle, and no wake-up is on its way");
}
