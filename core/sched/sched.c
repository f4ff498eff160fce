#include "core/sched/sched.h"

#include "core/base/chores.h"
#include "core/base/settings.h"
#include "core/sched/admission.h"
#include "core/sched/dispatch.h"
#include "core/sched/netpoll.h"
#include "core/sched/preemption.h"
#include "core/sched/spawner.h"

struct sched sched;
struct counters counters;
uint32_t cede_internal_attention;

/* This stores `waiting` and then reads the count of spinners. A spinner that has found other work lowers that count and
 * then reads `waiting`. So one of the two starts an idle P. idle_or_submit.pml checks this. */
static bool publish_waiting(void)
{
    bool waiting = shares_have_work(&sched.shares);
    if (waiting != load_relaxed(sched.waiting)) atomic_store(&sched.waiting, waiting);
    return waiting;
}

static void start_idle_ps(void)
{
    while (publish_waiting() && p_count(P_IDLE) && !p_count(P_NEEDS_M) && !sched_spinners()) {
        struct p *p = p_first(P_IDLE);
        p_dispatch(p, os_now());
        if (p->state == P_IDLE) break; /* no thread can be had */
    }
    if (sched.spinner_is_wanted) p_start_spinner();
}

/* Says whether an M must be called out of the netpoller. */
static bool call_ms(void)
{
    int wanted = p_count(P_NEEDS_M) + (p_count(P_IDLE) && !m_count(M_POLLING));
    while (m_count(M_SEARCHING) < wanted && m_call_spare()) continue;
    if (m_count(M_SEARCHING) >= p_count(P_NEEDS_M) || !m_count(M_POLLING) || sched.poller_is_called) return false;
    return sched.poller_is_called = true;
}

void sched_unlock(void)
{
    start_idle_ps();
    /* Sysmon may be asleep, and has yet to learn of a share that waits for it. */
    if (sched.shares.review_at < sched.sysmon_knows_review_at) {
        sched.sysmon_knows_review_at = sched.shares.review_at;
        sched.wake_sysmon = sched.has_changed = true;
    }
    if (!sched.has_changed) {
        lock_release(&sched.lock);
        return;
    }
    bool break_poller = call_ms(), wake_spawner = spawner_must_be_woken();
    admission_update();
    struct m *to_wake = sched.to_wake, *to_signal = sched.to_signal;
    bool wake_sysmon = sched.wake_sysmon, report_limit = sched.report_limit && m_count_all() >= settings.max_threads;
    sched.to_wake = sched.to_signal = NULL;
    sched.wake_sysmon = sched.report_limit = sched.has_changed = false;
    lock_release(&sched.lock);

    race_point();
    for (struct m *m = to_wake, *next; m; m = next) {
        next = m->next_to_wake;
        store_release(m->wakeup, true);
        os_futex_wake(&m->wakeup);
    }
    if (break_poller) netpoll_break();
    if (to_signal) request_signal_on_tick(to_signal);
    if (wake_sysmon) sysmon_wake();
    if (wake_spawner) chores_wake();
    if (report_limit) admission_report_limit();
}
