/* Ms that have no P. One whose task is queued with it waits to be given a P. A free one is either a watcher, which
 * waits for timers and fds and runs what they wake, or a spare, which sleeps until it is called.
 *
 * The watcher finds a P and runs the woken task itself, so a wake-up costs one wake of a thread, not two. There are
 * two, so that one is left when the other does that. */
#include "core/base/settings.h"
#include "core/sched/netpoll.h"
#include "core/sched/preemption.h"

#define SPARE_LIFETIME (250 * CEDE_MS)

void m_set_free(struct m *m)
{
    ASSERT_SCHED_LOCKED();
    m->is_free = true;
    sched.free_ms++;
}

void m_wake(struct m *m)
{
    ASSERT_SCHED_LOCKED();
    m->asleep = false;
    m->next_to_wake = sched.to_wake;
    sched.to_wake = m;
}

/* False at the deadline. */
static bool await_wakeup(struct m *m, int64_t deadline)
{
    while (!LOAD_ACQUIRE(m->wakeup))
        if (!os_futex_wait(&m->wakeup, false, deadline)) return false;
    POKE(m->wakeup, false);
    return true;
}

void m_await_gift(struct m *m)
{
    if (PEEK(m->p)) {
        sched_unlock();
        return;
    }
    signal_mask mask = os_signals_set(SIGNALS_ALL); /* no handler of the program's runs without a P */
    for (;;) {
        m->asleep = !PEEK(m->p);
        bool must_sleep = m->asleep;
        POKE(m->at_the_door, must_sleep);
        sched_unlock();
        if (!must_sleep) break;
        await_wakeup(m, CEDE_FOREVER);
        if (m->steered) os_thread_unsteer(&m->own_cpus);
        m->steered = false;
        /* The kernel may have been slow to run this thread, and the P been borrowed meanwhile. */
        race_point();
        POKE(m->at_the_door, false);
        fence_light();
        if (!(LOAD_ACQUIRE(m->notice) & NOTICE_P_IN_DOUBT)) break;
        sched_lock();
    }
    if (mask != SIGNALS_ALL) os_signals_set(mask);
}

bool m_call_spare(void)
{
    struct m *m = LIST_FIRST(&sched.spare);
    if (!m) return false;
    LIST_REMOVE(m, link);
    m_wake(m);
    return true;
}

void m_call_one(void)
{
    ASSERT_SCHED_LOCKED();
    if (!m_call_spare() && sched.watchers) sched.ring_watcher = true;
    sched.wake_spawner |= spawner_has_work();
}

void m_report_limit(void)
{
    if (sched.cannot_create_ms) return; /* the spawner says why */
    REPORT_ONCE("tasks wait for a thread: the limit of %d is reached; raise CEDE_MAXTHREADS", settings.max_threads);
}

bool m_can_be_had(void)
{
    if (sched.free_ms - (sched.creating_thread != 0) > sched.unmanned_count) return true;
    return (sched.ms < settings.max_threads || sched.creating_thread) && !sched.cannot_create_ms;
}

/* Drops the lock meanwhile. Says whether the M was called. */
static bool sleep_as_spare(struct m *m, int64_t duration)
{
    LIST_INSERT_HEAD(&sched.spare, m, link);
    m->asleep = true;
    sched_unlock();
    bool woken = await_wakeup(m, os_now() + duration);
    sched_lock();
    if (m->asleep) {
        m->asleep = false;
        LIST_REMOVE(m, link);
        return false;
    }
    if (!woken) { /* the call is on its way */
        sched_unlock();
        await_wakeup(m, CEDE_FOREVER);
        sched_lock();
    }
    return true;
}

static struct p *nap(struct m *m)
{
    sleep_as_spare(m, m->nap);
    sched.napper = NULL;
    struct p *p = sched.unmanned ? NULL : p_take_idle();
    if (p) {
        p->spinning = true; /* it goes on counting as searching */
    } else {
        atomic_fetch_sub(&sched.searching, 1);
        m->nap = 0;
    }
    return p;
}

/* Sets *needless if every P is busy switching tasks. Those see to their own timers, and sysmon to the rest. */
static struct p *watch(bool *needless)
{
    struct task_list woken = {0};
    BUMP(sched.watchers, 1);
    sched_unlock();
    watch_collect(true, &woken);
    race_point();
    sched_lock();
    BUMP(sched.watchers, -1);
    sched_add_woken(&woken);
    if (sched.unmanned || sched_spinners()) return NULL;
    struct p *p = sched.woken.head ? p_take_idle() : NULL;
    if (!p && !sched.idle) p = preempt_take_marked(os_now());
    if (!p && sched.woken.head) p = preempt_borrow(os_now());
    *needless = !p && !sched.idle;
    return p;
}

bool m_await_p(struct m *m)
{
    sched_lock();
    struct p *p = sched.napper == m ? nap(m) : NULL;
    for (bool needless = false; !p && !(p = p_take_unmanned());) {
        if (sched.watchers < WATCHERS_MOST && !needless) {
            p = watch(&needless);
        } else if (sleep_as_spare(m, SPARE_LIFETIME) || sched.free_ms - sched.unmanned_count <= WATCHERS_MOST) {
            needless = false;
        } else {
            sched_unlock();
            return false;
        }
    }
    p_attach(p, m);
    if (sched.unmanned) m_call_one(); /* two rings may have woken only this one */
    sched_unlock();
    return true;
}
