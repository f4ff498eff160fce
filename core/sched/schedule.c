#include "core/sched/schedule.h"

#include "core/sched/admission.h"
#include "core/sched/dispatch.h"
#include "core/sched/events.h"
#include "core/sched/ready.h"
#include "core/sched/steal.h"
#include "core/sched/switch.h"
#include "core/sched/thread_state.h"
#include "core/stack/guard.h"
#include "core/stack/pack.h"

#define GUARD_RETRY CEDE_MS
#define SHORTEST_SLICE (3 * CEDE_US)

/* After each tick this many runs are timed one by one. If more follow, the next tick samples them. */
enum { TIMED_SWITCHES = 32 };

/* A P that came for each task as a plain thread submits it would fight that thread for the lock. */
static int64_t let_tasks_gather(struct p *p, int64_t now)
{
    if (p->slice.lane != LANE_FRESH || shares_are_used(&sched.shares)) return now;
    for (; now - p->run.began < SHORTEST_SLICE; now = os_now()) cpu_relax();
    return now;
}

/* Null if the run queue is empty, or the M has lost its P. */
static struct task *find_queued(struct m *m)
{
    struct p *p = load_relaxed(m->p);
    int64_t now = os_now();
    meter_lap(&m->meter, m->tid, true, now);
    if (load_relaxed(p->attention) & ATTENTION_TICK) {
        atomic_fetch_and(&p->attention, ~ATTENTION_TICK);
        p->timed_switches = TIMED_SWITCHES;
        runq_tick(&p->runq);
    }
    if (!runq_length(&p->runq)) p->slice.waiting_since = now;
    p_fire_timers(p, now);
    bool must_end = (load_relaxed(p->attention) & ATTENTION_END_SLICE) || !p->slice.lane;
    struct task *task = must_end ? NULL : runq_pop(&p->runq, NULL);
    if (!task && (must_end || load_relaxed(sched.waiting) || p->slice.lane != LANE_FRESH)) {
        if (!runq_length(&p->runq)) now = let_tasks_gather(p, now);
        sched_lock();
        p_next_slice(p, now);
        sched_unlock();
        if (!load_relaxed(m->p)) return NULL;
        task = runq_pop(&p->runq, NULL);
    }
    if (task && p->slice.ends_at <= now) p_call_attention(p, ATTENTION_END_SLICE);
    return task;
}

/* Gives up the P unless there is work after all. */
static void go_idle(struct m *m)
{
    struct p *p = load_relaxed(m->p);
    fiber_cache_shrink(&p->fibers, list_count(&sched.held) ? 0 : FIBER_CACHE_WHEN_IDLE);
    int64_t now = os_now();
    sched_lock();
    if (m->nap && !sched.napper) {
        sched.napper = m;
        atomic_fetch_add(&sched.searching, 1);
    }
    p_end_slice(p, now);
    p_detach(p, M_SEARCHING, now);
    p_make_idle(p);
    sched_unlock();
}

/* While this P was spinning, new work woke nobody. */
static void pass_search_on(struct p *p)
{
    bool was_spinning = p->spinning;
    p_stop_spinning(p);
    if (!p_count(P_IDLE)) return;
    if (was_spinning && atomic_load(&sched.waiting))
        ready_wake_idle_p_slowly();
    else if (runq_length(&p->runq) || (was_spinning && steal_any_queued()))
        ready_wake_idle_p();
}

/* Null if the M has lost its P. */
static struct task *find_task(struct m *m)
{
    for (struct p *p; (p = load_relaxed(m->p));) {
        struct task *task = find_queued(m);
        if (task) {
            m->nap = 0;
            pass_search_on(p);
            p_call_attention(p, ATTENTION_TIMED);
            return task;
        }
        if (load_relaxed(m->p) && !p_poll(p) && !steal_work(m)) go_idle(m);
    }
    return NULL;
}

static void run(struct m *m, struct task *task)
{
    struct p *p = load_relaxed(m->p);
    if (!task_has_started(task)) {
        struct fiber *fiber = admission_start(p, task);
        if (!fiber) return;
        task_bind(task, fiber, m);
    }
    struct fiber *fiber = task->fiber;
    void *sp;
    for (unsigned steps = 0; !(sp = fiber_claim(fiber));) spin_step(&steps);
    race_point();
    if (load_relaxed(fiber->packed)) pack_restore(fiber);
    if (!load_relaxed(fiber->guarded) && !guard_lend(fiber)) {
        REPORT_ONCE("tasks wait for a stack guard: the process has run out of mappings; raise vm.max_map_count");
        store_release(fiber->sp, sp);
        runq_push(&p->runq, &p->runq.tasks, task);
        thread_pause(GUARD_RETRY);
        return;
    }
    m_set_mask(m, fiber_mask(fiber));
    m_set_task(m, task);
    if (UNLIKELY(sanitizers))
        sanitizers_switch_to_task(m, fiber, sp);
    else
        cpu_switch(&m->scheduler_sp, sp);
}

void schedule(struct m *m)
{
    for (;;) {
        struct task *task = m->chosen ? m->chosen : find_task(m);
        if (!task) return;
        m->chosen = NULL;
        run(m, task);
        if (m->dead_fiber) fiber_pool(m->dead_fiber);
        m->dead_fiber = NULL;
        if (m->must_end) return;
    }
}
