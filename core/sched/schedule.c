/* The scheduler proper. It runs on the M's own stack whenever a task cannot simply switch to the next. */
#include "core/sched/switch.h"
#include "core/sched/turns.h"

#define GUARD_RETRY CEDE_MS

static void give_up_p(struct m *m, int64_t now)
{
    struct p *p = PEEK(m->p);
    sched_lock();
    p_detach(p);
    m_set_free(m);
    p_dispatch(p, now);
    sched_unlock();
}

/* Returns a task; or fills the P's run queue; or hands the P to a task that has its own thread. */
static struct task *take_from_shared_queues(struct m *m, int64_t now)
{
    struct p *p = PEEK(m->p);
    sched_lock();
    enum source source = turns_choose(p, now);
    struct task *task = source ? turns_take(p, source, now) : NULL;
    if (task && task->keeps_thread) {
        p_detach(p);
        m_set_free(m);
        p_give(p, task);
        task = NULL;
    }
    sched_unlock();
    return task;
}

static struct task *find_queued(struct m *m)
{
    struct p *p = PEEK(m->p);
    bool look_around = PEEK(p->look_around), shared = PEEK(sched.waiting);
    int64_t now = shared || look_around || timers_pending(p) ? os_now() : 0;
    if (p_is_surplus(p)) {
        give_up_p(m, os_now());
        return NULL;
    }
    if (look_around) {
        lock_acquire(&p->runq.lock);
        runq_level(&p->runq);
        lock_release(&p->runq.lock);
    }
    p_fire_timers(p, now);
    struct task *task = shared ? take_from_shared_queues(m, now) : NULL;
    if (!PEEK(m->p)) return NULL;
    if (look_around) POKE(p->look_around, false);
    return task ? task : runq_pop(&p->runq, NULL);
}

/* Gives up the P unless there is work after all. */
static void go_idle(struct m *m)
{
    struct p *p = PEEK(m->p);
    sched_lock();
    if (PEEK(sched.waiting)) {
        sched_unlock();
        return;
    }
    if (m->nap && !sched.napper) {
        sched.napper = m;
        atomic_fetch_add(&sched.searching, 1);
    }
    p_detach(p);
    p_make_idle(p);
    /* A push that found this P still searching woke nobody. */
    race_point();
    if (!PEEK(sched.searching) && steal_any_queued() && (p = p_take_idle()))
        p_attach(p, m);
    else
        m_set_free(m);
    sched_unlock();
}

/* Null if the M has lost its P. */
static struct task *find_task(struct m *m)
{
    while (PEEK(m->p)) {
        struct task *task = find_queued(m);
        struct p *p = PEEK(m->p);
        if (task) {
            bool was_spinning = p->spinning;
            p_stop_spinning(p);
            m->nap = 0;
            if (PEEK(sched.idle_count) &&
                (PEEK(sched.waiting) || runq_length(&p->runq) || (was_spinning && steal_any_queued())))
                sched_wake_helper();
            return task;
        }
        if (p && !p_poll(p) && !p_poll_after_gathering(p) && !steal_work(m)) go_idle(m);
    }
    return NULL;
}

/* False if the task has been held back instead. */
static bool give_fiber(struct p *p, struct task *task)
{
    if (PEEK(sched.admission_is_closed)) {
        sched_lock();
        bool admitted = admission_check(task);
        sched_unlock();
        if (!admitted) return false;
    }
    struct fiber *fiber = fiber_obtain(&p->fibers, task->stack_class);
    if (fiber) {
        task_bind(task, fiber, PEEK(p->m));
        return true;
    }
    sched_lock();
    admission_hold_for_stack(task, os_now());
    sched_unlock();
    return false;
}

static void run(struct m *m, struct task *task)
{
    struct p *p = PEEK(m->p);
    if (!task->started && !give_fiber(p, task)) return;
    struct fiber *fiber = task->fiber;
    void *sp;
    for (unsigned steps = 0; !(sp = fiber_claim(fiber));) spin_step(&steps);
    race_point();
    if (PEEK(fiber->packed)) pack_restore(fiber);
    if (!PEEK(fiber->guarded) && !guard_lend(fiber)) {
        REPORT_ONCE("tasks wait for a stack guard: the process has run out of mappings; raise vm.max_map_count");
        STORE_RELEASE(fiber->sp, sp);
        runq_push(&p->runq, &p->runq.ready, task);
        thread_pause(GUARD_RETRY);
        return;
    }
    m_set_task(m, task);
    if (UNLIKELY(checkers))
        checkers_switch_to_task(m, fiber, sp);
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
