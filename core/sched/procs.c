/* Who holds each P. A P is idle, unmanned (it has work, and the next free M will take it), held by an M, or surplus.
 * Invariant: only a P that is held has tasks in its run queue. */
#include "core/sched/preemption.h"
#include "core/sched/turns.h"

/* The spawner may be waiting for malloc's lock, which a queued thread may hold. */
#define UNMANNED_AT_MOST (2 * CEDE_MS)

struct p procs[CEDE_MAX_PROCS];

void p_attach(struct p *p, struct m *m)
{
    ASSERT_SCHED_LOCKED();
    ASSERT(!PEEK(p->m) && !PEEK(m->p));
    if (TRACING) trace_prepare(p);
    if (TRACING && PEEK(m->task)) trace_turn_begins(p, PEEK(m->task));
    POKE(p->m, m);
    POKE(m->p, p);
    atomic_fetch_and(&m->notice, ~NOTICE_P_IN_DOUBT); /* after m->p, for a task that is running adrift */
    if (!m->is_free) return;
    m->is_free = false;
    sched.free_ms--;
    sched.wake_spawner |= spawner_has_work();
}

void p_spill(struct p *p)
{
    ASSERT_SCHED_LOCKED();
    struct runq *q = &p->runq;
    lock_acquire(&q->lock);
    runq_level(q);
    /* Tasks that were pulled and never reached keep their place. Any others may have had turns meanwhile, and would go
     * round for ever in front of those that have not. */
    struct m *m = PEEK(p->m);
    if (m && p->turn.follows_pull && p->turn.m == m && p->turn.number + 1 >= PEEK(m->turn))
        list_move_all_to_front(&sched.ready.tasks, &q->ready);
    list_move_all(&sched.ready.tasks, &q->ready);
    list_move_all_to_front(&sched.woken, &q->woken);
    lock_release(&q->lock);
}

void p_detach(struct p *p)
{
    p_spill(p);
    POKE(PEEK(p->m)->p, NULL);
    POKE(p->m, NULL);
}

void p_stop_spinning(struct p *p)
{
    if (p->spinning) atomic_fetch_sub(&sched.searching, 1);
    p->spinning = false;
}

void p_make_idle(struct p *p)
{
    ASSERT_SCHED_LOCKED();
    p->lender = NULL;
    if (p_is_surplus(p)) {
        p->in_use = false;
    } else {
        p->next = sched.idle;
        sched.idle = p;
        atomic_fetch_add(&sched.idle_count, 1);
    }
    p_stop_spinning(p);
    fiber_cache_shrink(&p->fibers, p->in_use && !sched.held.head ? FIBER_CACHE_WHEN_IDLE : 0);
}

struct p *p_take_idle(void)
{
    ASSERT_SCHED_LOCKED();
    struct p *p = sched.idle;
    if (!p) return NULL;
    sched.idle = p->next;
    atomic_fetch_sub(&sched.idle_count, 1);
    sched.wake_sysmon = true;
    return p;
}

static void p_make_unmanned(struct p *p, int64_t now)
{
    p->unmanned_since = now;
    p->next = sched.unmanned;
    sched.unmanned = p;
    sched.unmanned_count++;
    m_call_one();
}

struct p *p_take_unmanned(void)
{
    ASSERT_SCHED_LOCKED();
    struct p *p = sched.unmanned;
    if (!p) return NULL;
    sched.unmanned = p->next;
    sched.unmanned_count--;
    return p;
}

void p_give(struct p *p, struct task *task)
{
    turns_set_keeps_thread(task, false);
    p_stop_spinning(p);
    p_attach(p, task->m);
    if (task->m->asleep) m_wake(task->m);
}

bool procs_wake_one(void)
{
    if (!sched.idle) return false;
    if (!m_can_be_had()) {
        struct task *task = turns_take_with_thread(sched.idle, os_now());
        if (task) p_give(p_take_idle(), task);
        return task;
    }
    struct p *p = p_take_idle();
    p->spinning = true;
    atomic_fetch_add(&sched.searching, 1);
    p_make_unmanned(p, os_now());
    return true;
}

void p_dispatch(struct p *p, int64_t now)
{
    enum source source = p_is_surplus(p) ? SOURCE_NONE : turns_choose(p, now);
    if (source == SOURCE_NONE) {
        p_make_idle(p);
    } else {
        struct task *task = turns_peek(p, source);
        if (task && task->keeps_thread) {
            task = turns_take(p, source, now);
        } else if (m_can_be_had()) {
            task = NULL;
        } else {
            m_report_limit();
            task = turns_take_with_thread(p, now);
        }
        if (task)
            p_give(p, task);
        else
            p_make_unmanned(p, now);
    }
    /* This P's queue may have been spilled, or its task queued, while another P was idle. */
    if (sched_survey() && !sched.unmanned && !sched_spinners()) procs_wake_one();
}

void procs_reassign_unmanned(int64_t now)
{
    while (sched.unmanned && now - sched.unmanned->unmanned_since > UNMANNED_AT_MOST) {
        struct task *task = turns_take_with_thread(sched.unmanned, now);
        if (!task) return;
        /* Or the P would be borrowed again at once, for an M that may be stuck behind a lock of this task's. */
        turn_shelter(sched.unmanned, now);
        p_give(p_take_unmanned(), task);
    }
}

void procs_serve_woken(void)
{
    if (sched.unmanned || sched_spinners() || procs_wake_one() || !m_can_be_had()) return;
    int64_t now = os_now();
    struct p *p = preempt_borrow(now);
    if (p) p_dispatch(p, now);
}

void procs_resize(int count)
{
    ASSERT_SCHED_LOCKED();
    for (int id = PEEK(sched.procs_ever); id < count; id++) procs[id].id = (uint16_t)id;
    if (count > PEEK(sched.procs_ever)) STORE_RELEASE(sched.procs_ever, count);
    POKE(sched.proc_count, count);

    for (struct p *p = sched.idle; p; p = p->next) p->in_use = false;
    sched.idle = NULL;
    atomic_store(&sched.idle_count, 0);
    for (struct p *p = procs + PEEK(sched.procs_ever); p-- > procs;) {
        if (p->in_use) {
            POKE(p->look_around, true);
        } else {
            p->in_use = true;
            p_make_idle(p);
        }
    }
    /* Sysmon stops the tasks on surplus Ps. */
    if (PEEK(sched.waiting) || steal_any_queued()) procs_wake_one();
}
