#include "core/sched/dispatch.h"

#include "core/sched/steal.h"
#include "core/sched/tracing.h"

void p_bill(struct p *p, int64_t cpu_time)
{
    struct m *m = load_relaxed(p->m);
    if (cpu_time <= m->billed) return;
    policy_charge(&sched.policy, &p->slice, cpu_time - m->billed);
    m->billed = cpu_time;
}

void p_observe(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    uint64_t schedtick = load_acquire(load_relaxed(p->m)->schedtick);
    if (schedtick <= p->run_schedtick) return; /* the first run of a slice is described before it begins */
    p->run_schedtick = schedtick;
    p->run = (struct run){.began = now, .length = sched.policy_settings.slice};
}

static void bill_metered_time(struct p *p)
{
    struct m *m = load_relaxed(p->m);
    if (m) p_bill(p, load_relaxed(m->meter.cpu_time));
}

void p_end_slice(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    bill_metered_time(p);
    runq_lock(&p->runq);
    policy_end_slice(&sched.policy, &p->slice, &p->runq, now);
    runq_unlock(&p->runq);
}

void p_stop_task(struct p *p, struct task *task, enum stop stop, bool keeps_thread, int64_t now)
{
    p_observe(p, now);
    bill_metered_time(p);
    if (TRACING) {
        bool is_over = stop == STOP_PREEMPTED && now - p->run.began >= p->run.length;
        trace_run_ends(p->trace, stop == STOP_YIELDED ? "yield" : is_over ? "preempted" : "lent its P");
    }
    task_set_state(task, stop == STOP_YIELDED ? TASK_RUNNABLE : TASK_PREEMPTED);
    policy_set_keeps_thread(&sched.policy, task, keeps_thread);
    runq_lock(&p->runq);
    policy_stop_run(&sched.policy, &p->slice, &p->run, &p->runq, task, stop, now);
    runq_unlock(&p->runq);
}

/* Returns the slice's first task if that has a thread. */
static struct task *begin_slice(struct p *p, bool threads_only, int64_t now)
{
    runq_lock(&p->runq);
    struct task *task = policy_begin_slice(&sched.policy, &p->slice, &p->run, &p->runq, threads_only, now);
    runq_unlock(&p->runq);
    sched.slices_begun++;
    atomic_fetch_and(&p->attention, ~ATTENTION_END_SLICE);
    return task;
}

static void attach(struct p *p, struct m *m)
{
    ASSERT(!load_relaxed(p->m) && !load_relaxed(m->p));
    store_relaxed(p->m, m);
    store_relaxed(m->p, p);
    atomic_fetch_and(&m->preempt_flags, ~PREEMPT_P_IN_DOUBT); /* after m->p, for a task that is running without a P */
    p_set_state(p, P_RUNNING);
    m_set_state(m, M_RUNNING);
}

/* The task takes no part in this: it may be running, and never learn that it had lost its P. */
static void give_to_task(struct p *p, struct task *task, int64_t now)
{
    sched.spinner_is_wanted |= p->spinning; /* pushes have counted on it */
    p_stop_spinning(p);
    p->run_schedtick = load_relaxed(task->m->schedtick);
    store_relaxed(p->attention, ATTENTION_TIMED | (p->slice.ends_at <= now ? ATTENTION_END_SLICE : 0));
    task_set_state(task, TASK_RUNNING);
    if (TRACING) trace_task_runs(p, task);
    attach(p, task->m);
}

void p_attach(struct p *p, struct m *m, int64_t now)
{
    if (!p->slice.lane) {
        /* An empty one, which its holder fills by stealing or ends. */
        policy_begin_empty_slice(&sched.policy, &p->slice, &p->run, now);
        sched.slices_begun++;
    }
    p->run.began = now;
    p->run_schedtick = load_relaxed(m->schedtick) + 1;
    attach(p, m);
}

void p_detach(struct p *p, enum m_state m_state)
{
    struct m *m = load_relaxed(p->m);
    store_relaxed(m->p, NULL);
    store_relaxed(p->m, NULL);
    m_set_state(m, m_state);
}

void p_next_slice(struct p *p, int64_t now)
{
    p_end_slice(p, now);
    struct task *task = p_is_surplus(p) ? NULL : begin_slice(p, false, now);
    if (!task && p->slice.lane) {
        p->run_schedtick = load_relaxed(load_relaxed(p->m)->schedtick) + 1;
        return;
    }
    p_detach(p, M_SEARCHING);
    if (task)
        give_to_task(p, task, now);
    else
        p_make_idle(p);
}

void p_stop_spinning(struct p *p)
{
    if (p->spinning) atomic_fetch_sub(&sched.searching, 1);
    p->spinning = false;
}

void p_make_idle(struct p *p)
{
    p_set_state(p, p_is_surplus(p) ? P_UNUSED : P_IDLE);
    p_stop_spinning(p);
    /* A push that found this P still busy or spinning woke nobody. idle_or_submit.pml checks this. */
    race_point();
    atomic_thread_fence(memory_order_seq_cst);
    sched.spinner_is_wanted |= !load_relaxed(sched.searching) && steal_any_queued();
}

void p_dispatch(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    if (p_is_surplus(p) || !policy_count(&sched.policy)) {
        p_make_idle(p);
        return;
    }
    bool threads_only = !m_can_be_had();
    if (threads_only && policy_count(&sched.policy) > (size_t)sched.policy.threads)
        sched.report_limit = sched.has_changed = true;
    struct task *task = begin_slice(p, threads_only, now);
    if (task) {
        give_to_task(p, task, now);
    } else if (!threads_only) {
        p_set_state(p, P_NEEDS_M);
    } else {
        p_end_slice(p, now);
        p_make_idle(p);
    }
}

void p_start_spinner(void)
{
    struct p *p = p_first(P_IDLE);
    bool is_needed = p && !load_relaxed(sched.searching);
    sched.spinner_is_wanted = is_needed && !m_can_be_had();
    if (!is_needed || sched.spinner_is_wanted) return;
    p->spinning = true;
    atomic_fetch_add(&sched.searching, 1);
    p->run.began = os_now();
    p_set_state(p, P_NEEDS_M);
}
