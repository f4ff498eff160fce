/* A task gives up its P: in the trampoline, at a yield point, or because it finds that the P was taken.
 *
 * It either keeps its thread, which sleeps until a P is handed to it, or leaves the thread to other tasks. To a task
 * that keeps its thread this is no different from being preempted by the kernel. Nothing here allocates. */
#include "preempt/giveway.h"
#include "core/sched/dispatch.h"
#include "core/sched/enter.h"
#include "core/sched/idle.h"
#include "core/sched/retake.h"
#include "core/sched/switch.h"
#include "core/sched/thread_state.h"
#include "preempt/request.h"
#include "preempt/safepoint.h"
#include "preempt/stop.h"

enum cause {
    BY_SIGNAL,
    BY_REQUEST, /* at a call that honours one */
    BY_YIELD,
    BY_LOSS, /* only if the P has been taken */
};

static void stop_with_p(struct task *task, enum cause cause, bool keep_thread, int64_t now)
{
    struct m *m = task->m;
    struct p *p = load_relaxed(m->p);
    p_stop_task(p, task, cause == BY_YIELD ? STOP_YIELDED : STOP_PREEMPTED, keep_thread, now);
    if (cause == BY_REQUEST) COUNT(cooperative);
    if (!keep_thread) return;
    store_release(m->schedtick, load_relaxed(m->schedtick) + 1);
    p_detach(p, M_WITHOUT_P, now);
    p_dispatch(p, now);
}

/* For a task that lost its P while its thread was blocked. It has woken, in effect, and may get a P at once. */
static void rejoin(struct task *task, enum cause cause, int64_t now)
{
    task_set_state(task, cause == BY_SIGNAL ? TASK_PREEMPTED : TASK_RUNNABLE);
    struct share *share = task_share(task);
    task->keeps_thread = true;
    task_count_thread_in(task, share);
    share_add(&sched.shares, share, task, now);
    if (p_count(P_IDLE))
        p_dispatch(p_first(P_IDLE), now);
    else
        retake_for_urgent(now);
}

/* Under the scheduler's lock, where the state of the P is certain. Says whether the task is now in a queue. */
static bool join_queue(struct task *task, enum cause cause, bool keep_thread, int64_t now)
{
    struct m *m = task->m;
    if (load_relaxed(m->p)) {
        atomic_fetch_and(&m->preempt_flags, ~PREEMPT_P_IN_DOUBT); /* a taker that is at its fence backs off */
        if (cause == BY_LOSS || (cause != BY_YIELD && !is_asked(m))) return false;
        stop_with_p(task, cause, keep_thread, now);
        return true;
    }
    m_bill_without_p(m, load_relaxed(m->meter.cpu_time), now);
    if (load_relaxed(task->state) == TASK_WITHOUT_P) rejoin(task, cause, now);
    if (load_relaxed(m->p)) {
        atomic_fetch_and(&m->preempt_flags, ~PREEMPT_P_IN_DOUBT);
        return false;
    }

    if (!keep_thread) {
        policy_set_keeps_thread(&task->fiber->queued_in->policy, task, false);
        share_update(&sched.shares, task->fiber->queued_in, now);
        m_let_go_of_task(m, now);
        m_set_state(m, M_SEARCHING);
    }
    return true;
}

static enum measure measure_of(struct m *m)
{
    struct p *p = load_relaxed(m->p);
    return !p || (load_relaxed(p->attention) & ATTENTION_TIMED) ? MEASURE_PART : MEASURE_SAMPLED;
}

/* Inside the runtime. Returns with a P. */
static void give_way(struct task *task, enum cause cause, bool keep_thread)
{
    /* A call that blocked counts as a wait. */
    bool has_waited = cause == BY_LOSS && load_relaxed(task->state) == TASK_WITHOUT_P;
    task_charge(task, has_waited ? MEASURE_RUN : measure_of(task->m));
    int64_t now = task->m->meter.lap_began;
    sched_lock();
    if (!join_queue(task, cause, keep_thread, now)) {
        sched_unlock();
        return;
    }
    if (cause == BY_SIGNAL) keep_thread ? COUNT(kept_thread) : COUNT(switched);
    task->fiber->stopped_at = now;
    if (keep_thread) {
        m_await_resumption(task->m);
    } else {
        sched_unlock();
        race_point();
        task_suspend_to_scheduler(task);
    }
    if (cause != BY_YIELD) p_note_delay(task_p(task), now, 1);
}

void preempt_heed(struct task *task, bool is_yield_point)
{
    race_point();
    bool may_stop = !load_relaxed(task->off_depth);
    bool keep_thread = !is_yield_point || !may_stop || task_is_pinned(task);
    if (load_acquire(task->m->preempt_flags) & PREEMPT_P_IN_DOUBT) give_way(task, BY_LOSS, keep_thread);
    struct m *m = task->m;
    if (!is_asked(m))
        atomic_fetch_and(&m->preempt_flags,
                         ~(PREEMPT_GIVE_WAY | PREEMPT_AT_ANY_CALL)); /* sysmon repeats one lost here */
    else if (may_stop && (is_yield_point || (load_relaxed(m->preempt_flags) & PREEMPT_AT_ANY_CALL)))
        give_way(task, BY_REQUEST, keep_thread);
}

void preempt_honour_keeping_thread(struct task *task)
{
    give_way(task, BY_REQUEST, true);
}

void preempt_yield_keeping_thread(struct task *task)
{
    give_way(task, BY_YIELD, true);
}

void preempt_leave_p(struct task *task)
{
    struct m *m = task->m;
    struct p *p = task_p(task);
    if (TRACING) trace_task_suspends(p, task, NULL);
    task_charge(task, MEASURE_PART);
    int64_t now = m->meter.lap_began;
    sched_lock();
    store_release(m->schedtick, load_relaxed(m->schedtick) + 1);
    task_set_state(task, TASK_WITHOUT_P);
    p_end_slice(p, now);
    p_detach(p, M_WITHOUT_P, now);
    p_dispatch(p, now);
    sched_unlock();
}

void preempt_regain_p(struct task *task)
{
    give_way(task, BY_LOSS, true);
}

SIGNAL_ENTRY void trampoline(void *frame)
{
    struct task *task = task_current();
    uint32_t saved_errno = cpu_tls_load32(sched.errno_offset);
    stop_in_trampoline(task, frame);
    if (load_relaxed(task->off_depth)) { /* it came only to be abandoned */
        cpu_tls_store32(sched.errno_offset, saved_errno);
        return;
    }
    bool moves = task->traits.movable && is_safe_point(task, frame);
    store_relaxed(task->inside, true);
    fence_light();
    unsigned unread_mask = task->fiber->carries & CARRIES_UNREAD_MASK; /* it may be about to change */
    if (moves) task_set_signal_mask(task, frame_mask(frame));
    task->fiber->signal_frame = frame;
    /* A task that a wake-up preempted gets its P back with the request that it had before. */
    do give_way(task, BY_SIGNAL, !moves);
    while (is_asked(task->m));
    task->fiber->signal_frame = NULL;
    if (moves) {
        os_signals_set(SIGNALS_ALL);
        task->fiber->carries |= unread_mask;
        /* The return restores this too, and the frame has the old thread's. */
        frame_set_signal_stack(frame, task->m->signal_stack);
    }
    runtime_leave(task);
    stop_in_trampoline(task, frame); /* it may have been cancelled while it was queued */
    cpu_tls_store32(sched.errno_offset, saved_errno);
}
