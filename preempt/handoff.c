/* Taking a P without a signal, from a task that is outside the runtime.
 *
 * The taker sets the M's notice, issues the heavy fence and reads the task's `inside`. The task sets `inside`, issues
 * the light fence and reads the notice. So either the taker backs off, or the task comes to the scheduler's lock
 * before it touches the P. The task is then adrift: it runs on, and its CPU timer stops it after a tick of computing.
 * If the P comes back before that, the task never knows. */
#include "core/sched/turns.h"
#include "preempt/preempt.h"

/* Each task that is displaced in its first slice takes a thread. */
enum { INTERRUPTED_MOST = 32 };

static bool is_outside(struct m *m, struct task *task)
{
    return LOAD_ACQUIRE(m->at_the_door) || !LOAD_ACQUIRE(task->inside);
}

/* The P's task, which will not touch the P again without the lock; or null. */
static struct task *hold_outside(struct p *p, bool even_in_section)
{
    ASSERT_SCHED_LOCKED();
    struct m *m = PEEK(p->m);
    uint64_t turn = LOAD_ACQUIRE(m->turn);
    struct task *task = PEEK(m->task);
    if (!task || turn != p->turn.number || !is_outside(m, task)) return NULL;
    race_point();
    atomic_fetch_or(&m->notice, NOTICE_P_IN_DOUBT);
    os_fence_heavy();
    race_point();
    /* If the turn has changed, `task` may be outside the runtime on some other M. */
    if (is_outside(m, task) && (even_in_section || !PEEK(task->off_depth)) && LOAD_ACQUIRE(m->turn) == turn)
        return task;
    atomic_fetch_and(&m->notice, ~NOTICE_P_IN_DOUBT);
    return NULL;
}

static void set_adrift(struct p *p)
{
    struct m *m = PEEK(p->m);
    race_point();
    request_attention(true);
    p_detach(p);
    request_signal_on_tick(m);
}

static void withdraw_request(struct m *m)
{
    POKE(m->asked_turn, 0);
    m->urged_turn = 0;
    POKE(m->put_off, false);
}

bool handoff_from_sleeper(struct p *p, bool on_lock)
{
    struct task *task = PEEK(PEEK(p->m)->at_the_door) ? NULL : hold_outside(p, true);
    if (!task) return false;
    task->fiber->blocked_while_computing = on_lock && p->turn.origin != TURN_FRESH;
    task->fiber->stopped_at = PEEK(sched.coarse_now);
    if (TRACING) trace_handoff(p, task);
    withdraw_request(PEEK(p->m));
    set_adrift(p);
    POKE(p->hurried_call, 0);
    COUNT(handoffs);
    return true;
}

bool handoff_from_hurried_call(struct p *p, int64_t now)
{
    struct m *m = PEEK(p->m);
    struct task *task = m ? PEEK(m->task) : NULL;
    if (!task || !PEEK(task->blocking_depth) || PEEK(p->hurried_call) != PEEK(m->blocking_calls)) return false;
    turn_observe(p, now);
    return !PEEK(task->off_depth) && handoff_from_sleeper(p, false);
}

struct p *preempt_take_marked(int64_t now)
{
    FOR_EACH_P (p)
        if (PEEK(p->hurried_call) && handoff_from_hurried_call(p, now)) return p;
    return NULL;
}

bool handoff_backstop(struct p *p, int64_t now)
{
    struct task *task = hold_outside(p, false);
    if (!task) return false;
    withdraw_request(PEEK(p->m));
    turns_end(p, task, ENDING_SPENT, true, now);
    set_adrift(p);
    COUNT(backstops);
    return true;
}

bool handoff_borrow(struct p *p, int64_t now)
{
    turn_observe(p, now);
    struct m *m = PEEK(p->m);
    struct task *task = PEEK(m->task);
    if (!task || now < p->turn.displaceable_from || PEEK(task->off_depth) || p_is_surplus(p)) return false;
    if (p->turn.origin == TURN_FRESH && list_count(&sched.interrupted.tasks) >= INTERRUPTED_MOST) return false;
    task = settings.async_preempt ? hold_outside(p, false) : NULL;
    if (!task) {
        /* A task that makes calls all the time is always seen inside, and lends the P itself at the next one. */
        request_give_way(m, p->turn.number, settings.async_preempt);
        return false;
    }
    turns_end(p, task, ENDING_LENT, true, now);
    set_adrift(p);
    COUNT(borrowed);
    return true;
}

struct p *preempt_borrow(int64_t now)
{
    static int last_lender; /* going round spreads the cost over the Ps */
    int count = PEEK(sched.proc_count);
    for (int i = 0; i < count; i++) {
        struct p *p = &procs[last_lender = (last_lender + 1) % count];
        if (PEEK(p->m) && handoff_borrow(p, now)) return p;
    }
    return NULL;
}
