/* A free M either waits in the netpoller for timers and fds, or sleeps as a spare until it is called. The one in the
 * netpoller finds a P and runs the woken task itself, so a wake-up costs one wake of a thread, not two. */
#include "core/sched/idle.h"

#include "core/sched/dispatch.h"
#include "core/sched/netpoll.h"
#include "core/sched/ready.h"
#include "core/sched/retake.h"
#include "core/sched/tracing.h"

#define SPARE_LIFETIME (250 * CEDE_MS)

/* False at the deadline. */
static bool await_wakeup(struct m *m, int64_t deadline)
{
    while (!load_acquire(m->wakeup))
        if (!os_futex_wait(&m->wakeup, false, deadline)) return false;
    store_relaxed(m->wakeup, false);
    return true;
}

void m_await_resumption(struct m *m)
{
    signal_mask mask = SIGNALS_ALL;
    for (bool first = true; m->state == M_WITHOUT_P; first = false) {
        m_set_state(m, M_QUEUED);
        store_relaxed(m->is_waking, true);
        sched_unlock();
        if (first) mask = os_signals_set(SIGNALS_ALL); /* no handler of the program's runs without a P */
        await_wakeup(m, CEDE_FOREVER);
        /* The kernel may have been slow to run this thread, and the P been retaken meanwhile. */
        race_point();
        store_relaxed(m->is_waking, false);
        fence_light();
        if (!(load_acquire(m->preempt_flags) & PREEMPT_P_IN_DOUBT)) goto resumed;
        sched_lock();
    }
    atomic_fetch_and(&m->preempt_flags, ~PREEMPT_P_IN_DOUBT); /* a taker that is at its fence backs off */
    sched_unlock();
resumed:
    if (mask != SIGNALS_ALL) os_signals_set(mask);
    meter_resume(&m->meter, os_now());
}

/* Drops the lock meanwhile. Says whether the M was called. */
static bool sleep_as_spare(struct m *m, int64_t duration)
{
    m_set_state(m, M_SPARE);
    sched_unlock();
    bool woken = await_wakeup(m, os_now() + duration);
    sched_lock();
    if (m->state == M_SPARE) {
        m_set_state(m, M_SEARCHING);
        return false;
    }
    if (!woken) { /* the call is on its way */
        sched_unlock();
        await_wakeup(m, CEDE_FOREVER);
        sched_lock();
    }
    return true;
}

/* See steal.c. Afterwards a P takes over the M's part as a searcher, or else sched_unlock finds that none is idle. */
static void nap(struct m *m)
{
    sleep_as_spare(m, m->nap);
    sched.napper = NULL;
    atomic_fetch_sub(&sched.searching, 1);
    if (p_count(P_NEEDS_M) || !p_count(P_IDLE)) m->nap = 0;
    p_start_spinner();
}

static void poll_once(struct m *m)
{
    struct task_list woken = {0};
    m_set_state(m, M_POLLING);
    sched_unlock();
    netpoll(true, &woken);
    race_point();
    int64_t now = os_now();
    sched_lock();
    m_set_state(m, M_SEARCHING);
    sched.poller_is_called = false;
    if (TRACING) trace_wakes(NULL, &woken);
    ready_add(&woken, now);
    if (p_count(P_NEEDS_M) || sched_spinners()) {
        retake_for_urgent(now);
    } else if (p_count(P_IDLE)) {
        p_dispatch(p_first(P_IDLE), now);
    } else {
        FOR_EACH_P (p)
            if (retake_from_marked_call(p, now)) return;
        retake_for_urgent(now);
    }
}

bool m_await_p(struct m *m)
{
    sched_lock();
    if (m->state == M_STARTING) {
        m_set_state(m, M_SEARCHING);
        sched.creation_is_stuck = false;
    }

    if (sched.napper == m) nap(m);
    for (bool should_poll = true; !p_count(P_NEEDS_M);) {
        if (should_poll && m_count(M_POLLING) < POLLERS_MAX) {
            poll_once(m);
            /* Ps that are all busy switching tasks see to their own timers, and sysmon to the rest. */
            should_poll = p_count(P_IDLE) || sched_spinners();
        } else if (sleep_as_spare(m, SPARE_LIFETIME) || p_count(P_NEEDS_M) || m_count_free() <= POLLERS_MAX) {
            should_poll = true;
        } else {
            sched_unlock();
            return false;
        }
    }
    int64_t now = os_now();
    p_attach(p_first(P_NEEDS_M), m, now);
    sched_unlock();
    meter_resume(&m->meter, now);
    return true;
}
