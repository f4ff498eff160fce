/* The taker sets PREEMPT_P_IN_DOUBT, issues the heavy fence and reads the task's `inside`. The task sets `inside`,
 * issues the light fence and reads the flag. So either the taker backs off, or the task comes to the scheduler's lock
 * before it touches the P. The fence is a system call, so the lock is dropped for it; a task that gets to the lock
 * first clears the flag, and keeps its P. retake.pml checks this.
 *
 * The task then runs without a P, and its CPU timer stops it after a kernel tick of computing. If the P comes back
 * before that, the task never knows. */
#include "core/sched/retake.h"

#include "core/base/process.h"
#include "core/base/settings.h"
#include "core/sched/dispatch.h"
#include "core/sched/preemption.h"
#include "core/sched/tracing.h"

static bool is_outside(struct m *m, struct task *task)
{
    return load_acquire(m->is_waking) || !load_acquire(task->inside);
}

/* The P's task, which will not touch the P again without the lock; or null. */
static struct task *hold_outside(struct p *p, bool even_in_section)
{
    ASSERT_SCHED_LOCKED();
    struct m *m = load_relaxed(p->m);
    uint64_t schedtick = load_acquire(m->schedtick);
    struct task *task = load_relaxed(m->task);
    if (!task || schedtick != p->run_schedtick || p->is_being_retaken || !is_outside(m, task)) return NULL;
    p->is_being_retaken = true;
    atomic_fetch_or(&m->preempt_flags, PREEMPT_P_IN_DOUBT);
    sched_unlock();
    os_fence_heavy();
    race_point();
    sched_lock();
    p->is_being_retaken = false;
    if (load_relaxed(p->m) != m || !(load_relaxed(m->preempt_flags) & PREEMPT_P_IN_DOUBT)) return NULL;
    /* If the schedtick has changed, `task` may be outside the runtime on some other M. */
    if (is_outside(m, task) && (even_in_section || !load_relaxed(task->off_depth)) &&
        load_acquire(m->schedtick) == schedtick)
        return task;
    atomic_fetch_and(&m->preempt_flags, ~PREEMPT_P_IN_DOUBT);
    return NULL;
}

/* The P's slice has ended. */
static void leave_without_p(struct p *p, int64_t now)
{
    ASSERT(!sched.to_signal); /* hold_outside has dropped the lock since the last */
    sched.to_signal = load_relaxed(p->m);
    request_hint(true);
    p_detach(p, M_WITHOUT_P, now);
    p_dispatch(p, now);
}

bool retake_from_blocked(struct p *p, const struct futex_wait *futex)
{
    struct task *task = load_relaxed(load_relaxed(p->m)->is_waking) ? NULL : hold_outside(p, true);
    if (!task) return false;
    int64_t now = task->fiber->stopped_at = os_now();
    if (TRACING) {
        trace_instant(p->trace, "hand-off", task->id, task->name);
        trace_run_ends(p->trace, "blocked in the kernel");
    }
    request_withdraw(task->m);
    store_relaxed(p->marked_call, 0);
    task_set_state(task, TASK_WITHOUT_P);
    p_end_slice(p, now);
    if (futex) rescue_futex_holder(futex, task_share(task), now);
    leave_without_p(p, now);
    COUNT(handoffs);
    return true;
}

bool retake_from_marked_call(struct p *p, int64_t now)
{
    uint64_t call = load_relaxed(p->marked_call);
    struct m *m = call ? load_relaxed(p->m) : NULL;
    struct task *task = m ? load_relaxed(m->task) : NULL;
    if (!task || !load_relaxed(task->blocking_depth) || call != load_relaxed(m->blocking_calls)) return false;
    p_observe(p, now);
    return !load_relaxed(task->off_depth) && retake_from_blocked(p, NULL);
}

static bool retake_from_computing(struct p *p, enum stop stop)
{
    struct task *task = hold_outside(p, false);
    if (!task) return false;
    if (stop == STOP_PREEMPTED) request_withdraw(task->m);
    int64_t now = os_now();
    p_stop_task(p, task, stop, true, now);
    leave_without_p(p, now);
    return true;
}

bool retake_as_backstop(struct p *p)
{
    if (!retake_from_computing(p, STOP_PREEMPTED)) return false;
    COUNT(backstops);
    return true;
}

int64_t retake_for_wakeup_at(struct p *p, int64_t now)
{
    struct task *task = load_relaxed(load_relaxed(p->m)->task);
    if (!task || load_relaxed(task->off_depth) || p_is_surplus(p) || !m_can_be_had()) return CEDE_FOREVER;
    return p->slice.lane ? share_preempt_at(p->runq.share, &p->slice, &p->run, &p->runq, now) : CEDE_FOREVER;
}

bool retake_for_wakeup(struct p *p)
{
    struct m *m = load_relaxed(p->m);
    uint64_t schedtick = p->run_schedtick;

    if (settings.async_preempt && retake_from_computing(p, STOP_DISPLACED)) {
        COUNT(borrowed);
        return true;
    }
    /* A task that makes calls all the time is always seen inside, and gives way by itself at the next one. */
    if (load_relaxed(p->m) == m) request_give_way(m, schedtick, settings.async_preempt);
    return false;
}

void retake_for_urgent(int64_t now)
{
    static int last_preempted; /* going round spreads the cost over the Ps */
    if (sched_spinners() || (p_count(P_IDLE) && m_can_be_had()) || !shares_have_work(&sched.shares)) return;
    for (int i = 0; !p_count(P_NEEDS_M) && i < p_count_wanted(); i++) {
        struct p *p = &procs[last_preempted = (last_preempted + 1) % p_count_wanted()];
        if (p->state != P_RUNNING) continue;
        p_observe(p, now);
        if (retake_for_wakeup_at(p, now) <= now && retake_for_wakeup(p)) return;
    }
    FOR_EACH_P (p)
        if (p->slice.lane && share_should_switch(p->runq.share, &p->slice, false, now))
            p_call_attention(p, ATTENTION_END_SLICE);
}
