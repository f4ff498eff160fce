/* A task gives up its P: in the trampoline, at a yield point, or because it finds that the P was taken.
 *
 * It either keeps its thread, which sleeps until a P is handed to it, or leaves the thread to other tasks. To a task
 * that keeps its thread this is no different from being preempted by the kernel. Nothing here allocates. */
#include "core/sched/switch.h"
#include "core/sched/turns.h"
#include "preempt/preempt.h"

enum cause {
    BY_SIGNAL,
    BY_REQUEST, /* at a call that honours one */
    BY_YIELD,
    BY_LOSS, /* only if the P has been taken */
};

/* For a task that lost its P while it slept, and so is in no queue. True if it has a P now. */
static bool rejoin(struct task *task, enum cause cause, int64_t now)
{
    struct p *p = p_take_idle();
    if (!p && sched.unmanned && !m_can_be_had()) p = p_take_unmanned();
    /* It was woken by I/O, in effect, so it displaces a task that computes; but not ahead of others that woke. */
    if (!p && cause != BY_SIGNAL && !(PEEK(sched.waiting) & WAITING_WOKEN)) p = preempt_borrow(now);
    if (!p) {
        turns_queue_adrift(task, cause == BY_SIGNAL);
        return false;
    }
    p_stop_spinning(p);
    p_attach(p, task->m);
    turn_restart(p, now);
    return true;
}

static void end_turn(struct task *task, enum cause cause, bool keep_thread, int64_t now)
{
    struct m *m = task->m;
    struct p *p = PEEK(m->p);
    turn_observe(p, now);
    enum ending ending = now - p->turn.began >= settings.slice ? ENDING_SPENT : ENDING_LENT;
    turns_end(p, task, cause == BY_YIELD ? ENDING_YIELDED : ending, keep_thread, now);
    if (cause == BY_REQUEST) COUNT(cooperative);
    if (!keep_thread) return;
    STORE_RELEASE(m->turn, PEEK(m->turn) + 1);
    p_detach(p);
    p_dispatch(p, now);
    if (PEEK(p->m) != m) sched.successor = PEEK(p->m);
}

/* Under the scheduler's lock, where the state of the P is certain. Says whether the task is now in a queue. */
static bool join_queue(struct task *task, enum cause cause, bool keep_thread)
{
    struct m *m = task->m;
    if (PEEK(m->p)) {
        if (cause == BY_LOSS || (cause != BY_YIELD && !is_asked(m))) return false;
        end_turn(task, cause, keep_thread, os_now());
        return true;
    }
    if (!task->keeps_thread && rejoin(task, cause, os_now())) return false;
    if (!keep_thread) {
        turns_set_keeps_thread(task, false);
        m_set_free(m);
    }
    return true;
}

/* Inside the runtime. Returns with a P. */
static void give_way(struct task *task, enum cause cause, bool keep_thread)
{
    sched_lock();
    if (!join_queue(task, cause, keep_thread)) {
        sched_unlock();
        return;
    }
    if (cause == BY_SIGNAL) keep_thread ? COUNT(kept_thread) : COUNT(switched);
    int64_t stopped_at = task->fiber->stopped_at = os_now();
    if (keep_thread) {
        m_await_gift(task->m);
    } else {
        sched_unlock();
        race_point();
        task_suspend_to_scheduler(task);
    }
    if (cause != BY_YIELD) stats_note_delay(task_p(task), stopped_at, 1);
}

void preempt_heed(struct task *task, bool is_yield_point)
{
    race_point();
    bool may_stop = !PEEK(task->off_depth);
    bool keep_thread = !is_yield_point || !may_stop || task_is_pinned(task);
    if (LOAD_ACQUIRE(task->m->notice) & NOTICE_P_IN_DOUBT) give_way(task, BY_LOSS, keep_thread);
    struct m *m = task->m;
    if (!is_asked(m))
        atomic_fetch_and(&m->notice, ~(NOTICE_GIVE_WAY | NOTICE_AT_ANY_CALL)); /* sysmon repeats one lost here */
    else if (may_stop && (is_yield_point || (PEEK(m->notice) & NOTICE_AT_ANY_CALL)))
        give_way(task, BY_REQUEST, keep_thread);
}

void preempt_honour_keeping_thread(struct task *task)
{
    give_way(task, BY_REQUEST, true);
}

void preempt_yield(struct task *task)
{
    give_way(task, BY_YIELD, task_is_pinned(task));
}

void preempt_leave_p(struct task *task)
{
    struct m *m = task->m;
    struct p *p = task_p(task);
    if (TRACING) trace_task_suspends(p, task, NULL);
    sched_lock();
    STORE_RELEASE(m->turn, PEEK(m->turn) + 1);
    p_detach(p);
    p_dispatch(p, os_now());
    sched_unlock();
}

void preempt_regain_p(struct task *task)
{
    give_way(task, BY_LOSS, true);
}

/* Entered on the task's stack, outside the runtime, with every signal blocked. Returning resumes the task. */
void trampoline(void *frame)
{
    struct task *task = task_current();
    uint32_t saved_errno = cpu_tls_load32(sched.errno_offset);
    bool moves = task->movable && is_safe_point(task, frame);
    POKE(task->inside, true);
    fence_light();
    if (moves) os_signals_set(sched.task_mask); /* for the tasks that this thread runs next */
    task->fiber->signal_frame = frame;
    /* A lender gets its P back with the request that it had before. */
    do give_way(task, BY_SIGNAL, !moves);
    while (is_asked(task->m));
    task->fiber->signal_frame = NULL;
    if (moves) {
        /* The return restores these too, and the frame has the old thread's. */
        frame_set_mask(frame, os_signals_set(SIGNALS_ALL));
        frame_set_signal_stack(frame, task->m->signal_stack);
    }
    cpu_tls_store32(sched.errno_offset, saved_errno);
    runtime_leave(task);
}
