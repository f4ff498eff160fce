#include "core/sched/dispatch.h"

#include "core/sched/regroup.h"
#include "core/sched/steal.h"
#include "core/sched/tracing.h"

/* Returns the CPU time that the M has used since it was last billed. */
static int64_t take_unbilled(struct m *m, int64_t cpu_time)
{
    int64_t unbilled = max64(cpu_time - m->billed, 0);
    m->billed += unbilled;
    return unbilled;
}

void p_bill(struct p *p, int64_t cpu_time, int64_t now)
{
    int64_t used = take_unbilled(load_relaxed(p->m), cpu_time);
    if (!used || !p->slice.lane) return;
    policy_charge(&p->runq.share->policy, &p->slice, used);
    share_charge(&sched.shares, p->runq.share, NULL, used, now);
    if (p->also_charged) share_charge(&sched.shares, p->also_charged, p->runq.share, used, now);
}

void m_bill_without_p(struct m *m, int64_t cpu_time, int64_t now)
{
    share_charge(&sched.shares, task_share(load_relaxed(m->task)), NULL, take_unbilled(m, cpu_time), now);
}

void p_observe(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    uint64_t schedtick = load_acquire(load_relaxed(p->m)->schedtick);
    if (schedtick <= p->run_schedtick) return; /* the first run of a slice is described before it begins */
    p->run_schedtick = schedtick;
    p->run = (struct run){.began = now, .length = sched.shares.settings.slice};
}

static void bill_metered_time(struct p *p, int64_t now)
{
    struct m *m = load_relaxed(p->m);
    if (m) p_bill(p, load_relaxed(m->meter.cpu_time), now);
}

/* The P has no slice. It holds a reference to the group of the share that its run queue names. */
static void enter_share(struct p *p, struct share *share)
{
    struct share *before = p->runq.share;
    sched.slices_begun++;
    share->slices++;
    if (share == before) return;
    cpu_group_hold(cpu_group_at(share->group), 1);
    runq_lock(&p->runq);
    p->runq.share = share;
    runq_unlock(&p->runq);
    cpu_group_release(cpu_group_at(before->group), 1);
}

/* After the policy has taken the slice back. */
static void leave_share(struct p *p, int64_t now)
{
    struct share *share = p->runq.share;
    share->slices--;
    if (load_relaxed(p->runq.has_strays)) share_send_strays_home(share, now);
    share_update(&sched.shares, share, now);
    if (p->also_charged) cpu_group_release(cpu_group_at(p->also_charged->group), 1);
    p->also_charged = NULL;
    store_relaxed(p->runq.has_strays, false);
}

void p_end_slice(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    if (!p->slice.lane) return;
    bill_metered_time(p, now);
    runq_lock(&p->runq);
    policy_end_slice(&p->runq.share->policy, &p->slice, &p->runq, now);
    runq_unlock(&p->runq);
    leave_share(p, now);
}

void p_stop_task(struct p *p, struct task *task, enum stop stop, bool keeps_thread, int64_t now)
{
    p_observe(p, now);
    bill_metered_time(p, now);
    if (TRACING) {
        bool is_over = stop == STOP_PREEMPTED && now - p->run.began >= p->run.length;
        trace_run_ends(p->trace, stop == STOP_YIELDED ? "yield" : is_over ? "preempted" : "lent its P");
    }
    task_set_state(task, stop == STOP_YIELDED ? TASK_RUNNABLE : TASK_PREEMPTED);
    task->keeps_thread = keeps_thread;
    task_count_thread_in(task, p->runq.share);
    runq_lock(&p->runq);
    policy_stop_run(&p->runq.share->policy, &p->slice, &p->run, &p->runq, task, stop, now);
    runq_unlock(&p->runq);
    leave_share(p, now);
}

void p_begin_empty_slice(struct p *p, struct share *share, int64_t now)
{
    enter_share(p, share);
    policy_begin_empty_slice(&share->policy, &p->slice, &p->run, now);
    if (load_relaxed(p->m)) p->run_schedtick = load_relaxed(load_relaxed(p->m)->schedtick) + 1;
}

/* A lock's holder may have been queued in its waiter's share. It runs there alone, and both are charged. */
static void note_if_guest(struct p *p, struct task *first, int64_t now)
{
    struct share *home = first ? task_share(first) : p->runq.share;
    if (home == p->runq.share) return;
    cpu_group_hold(cpu_group_at(home->group), 1);
    p->also_charged = home;
    store_relaxed(p->runq.has_strays, true);
    p->slice.ends_at = now;
}

/* Returns the slice's first task if that has a thread. */
static struct task *begin_slice(struct p *p, bool threads_only, int64_t now)
{
    atomic_fetch_and(&p->attention, ~ATTENTION_END_SLICE);
    struct share *share = shares_pick(&sched.shares, threads_only);
    if (!share) {
        p_begin_empty_slice(p, &sched.shares.root, now);
        return NULL;
    }
    enter_share(p, share);
    runq_lock(&p->runq);
    threads_only |= share->lacks_threads;
    struct task *task = policy_begin_slice(&share->policy, &p->slice, &p->run, &p->runq, threads_only, now);
    struct task *first = task ? task : p->runq.batch.head ? p->runq.batch.head : p->runq.tasks.head;
    if (shares_are_used(&sched.shares)) note_if_guest(p, first, now);
    runq_unlock(&p->runq);
    share_update(&sched.shares, share, now);
    return task;
}

void m_let_go_of_task(struct m *m, int64_t now)
{
    if (m->held_by) share_hold_thread(&sched.shares, m->held_by, -1, now);
    m->held_by = NULL;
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
    m_let_go_of_task(task->m, now);
    attach(p, task->m);
}

void p_attach(struct p *p, struct m *m, int64_t now)
{
    if (!p->slice.lane) p_begin_empty_slice(p, &sched.shares.root, now); /* which its holder fills, or ends */
    /* A slice that ran out while it waited for a thread still runs one task, or slow wake-ups would starve them all. */
    if (p->slice.lane == LANE_FRESH && p->slice.ends_at <= now && !p_is_surplus(p))
        atomic_fetch_and(&p->attention, ~ATTENTION_END_SLICE);
    p->run.began = now;
    p->run_schedtick = load_relaxed(m->schedtick) + 1;
    attach(p, m);
}

void p_detach(struct p *p, enum m_state m_state, int64_t now)
{
    struct m *m = load_relaxed(p->m);
    if (m_state == M_WITHOUT_P)
        share_hold_thread(&sched.shares, m->held_by = task_share(load_relaxed(m->task)), 1, now);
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
    p_detach(p, M_SEARCHING, now);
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
    group_reserve_change(&p->groups, 0);
    /* A push that found this P still busy or spinning woke nobody. idle_or_submit.pml checks this. */
    race_point();
    atomic_thread_fence(memory_order_seq_cst);
    sched.spinner_is_wanted |= !load_relaxed(sched.searching) && steal_any_queued();
}

void p_dispatch(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    if (p_is_surplus(p) || !shares_have_work(&sched.shares)) {
        p_make_idle(p);
        return;
    }
    bool threads_only = !m_can_be_had();
    /* While every thread has a P, one of them will come for the task. */
    if (threads_only && sched.shares.queued > (size_t)sched.shares.queued_threads &&
        m_count(M_WITHOUT_P) + m_count(M_QUEUED))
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
