/* Suspending a task, with the thread state that travels with it. */

#include "core/sched/switch.h"
#include "core/sched/enter.h"
#include "core/sched/thread_state.h"
#include "core/sched/wait.h"

int64_t m_lap(struct m *m, uint32_t group)
{
    int64_t cpu_time = meter_lap(&m->meter, m->tid, false, os_now()), clock = load_relaxed(m->meter.cpu_time);
    if (group) cpu_group_charge(cpu_group_at(group), m, clock - cpu_time, clock);
    return cpu_time;
}

void task_charge(struct task *self, enum measure measure)
{
    int64_t cpu_time = m_lap(self->m, self->traits.group);
    account_charge(self, cpu_time, measure, policy_earnings(&task_share(self)->policy, self->m->meter.lap_began));
}

NOINLINE bool run_end_slowly(struct p *p, struct task *self)
{
    unsigned attention = load_relaxed(p->attention);
    task_charge(self, attention & ATTENTION_TIMED ? MEASURE_RUN : MEASURE_SAMPLED);
    if (attention != ATTENTION_TIMED) return false;
    if (p->timed_switches)
        p->timed_switches--;
    else if (!load_relaxed(p->runq.share->budgets))
        atomic_fetch_and(&p->attention, ~ATTENTION_TIMED);
    return true;
}

int64_t cede_task_cpu_time(void)
{
    struct task *self = runtime_enter(false);
    if (!self) return os_thread_cpu_time(os_thread_id());
    struct p *p = task_p(self);
    task_charge(self, load_relaxed(p->attention) & ATTENTION_TIMED ? MEASURE_PART : MEASURE_SAMPLED);
    p_call_attention(p, ATTENTION_TIMED);
    int64_t total = self->fiber->account.total;
    runtime_leave(self);
    return total;
}

void trace_task_suspends(struct p *p, struct task *task, struct task *next)
{
    struct wait *wait = task->fiber->wait;
    if (p->trace) p->trace->next_follows_at_once = next && task_has_started(next) && p->trace->run.task;
    trace_run_ends(p->trace, wait ? wait_reason_names[wait->reason] : "yield");
}

ALWAYS_INLINE void suspend_for(struct task *self, struct task *next)
{
    struct m *m = self->m;
    if (UNLIKELY(self->traits.has_gate)) preempt_close_gate(m);
    if (TRACING && load_relaxed(m->p)) trace_task_suspends(load_relaxed(m->p), self, next);
    uint32_t saved_errno = cpu_tls_load32(sched.errno_offset);
    if (UNLIKELY(self->fiber->carries) || UNLIKELY(m_has_exceptions(m)))
        thread_state_switch(self, next);
    else
        switch_from(m, self->fiber, next);
    cpu_tls_store32(sched.errno_offset, saved_errno);
}

ALWAYS_INLINE void suspend_for_next(struct task *self, bool yielding)
{
    race_point();
    struct p *p = task_p(self);
    struct task *next = NULL;
    if (yielding) task_set_state(self, TASK_RUNNABLE);
    if (LIKELY(run_end(p, self))) {
        next = runq_pop(&p->runq, yielding ? self : NULL);
    } else if (yielding) {
        runq_lock(&p->runq);
        runq_append_last(&p->runq, self);
        runq_unlock(&p->runq);
    }
    if (UNLIKELY(!next) && self->traits.group) m_lap(self->m, self->traits.group); /* no tick will sample these runs */
    if (UNLIKELY(next == self) && !(self->fiber->carries & CARRIES_CHECK)) {
        task_set_state(self, TASK_RUNNING);
        store_release(self->m->schedtick, load_relaxed(self->m->schedtick) + 1);
    } else {
        suspend_for(self, next);
    }
}

void task_suspend(struct task *self)
{
    suspend_for_next(self, false);
}

void task_requeue(struct task *self)
{
    suspend_for_next(self, true);
}

void task_suspend_to_scheduler(struct task *self)
{
    suspend_for(self, NULL);
}
