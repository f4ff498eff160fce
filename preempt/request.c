/* Asking a task to give way: the flag that yield points honour, and the two ways of sending SIGURG.
 *
 * A signal sent at once can hit a thread that is entering a sleep, which then fails with EINTR. So that is only for
 * movable tasks, which promise not to sleep. Every other task gets its signal from a timer on its thread's CPU clock,
 * which the kernel raises on the way back to user mode. A late signal of that kind is harmless to any task.
 *
 * The gate keeps the first kind from other tasks. The M opens it for a movable task. Sysmon holds it in GATE_SENDING
 * while it sends, and the M, to close it, waits for that and then takes the signal. */
#include "preempt/preempt.h"

uint32_t cede_internal_attention;

void request_attention(bool wanted)
{
    ASSERT_SCHED_LOCKED();
    if (GLIMPSE(cede_internal_attention) != wanted)
        __atomic_store_n(&cede_internal_attention, wanted, __ATOMIC_RELAXED);
}

void request_give_way(struct m *m, uint64_t turn, bool at_any_call)
{
    request_attention(true);
    POKE(m->asked_turn, turn);
    atomic_fetch_or(&m->notice, NOTICE_GIVE_WAY | (at_any_call ? NOTICE_AT_ANY_CALL : 0));
}

static bool may_signal(void)
{
    if (!settings.async_preempt || checkers_forbid_signals()) return false;
    if (handler_is_installed()) return true;
    REPORT_ONCE("the program replaced the SIGURG handler: a task that computes now loses its P but keeps its CPU");
    return false;
}

void request_signal_on_tick(struct m *m)
{
    ASSERT_SCHED_LOCKED();
    if (!may_signal()) return;
    if (PEEK(m->urge_timer) < 0) POKE(m->urge_timer, os_urge_timer_create(m->tid));
    if (PEEK(m->urge_timer) >= 0)
        os_urge_timer_arm(PEEK(m->urge_timer));
    else
        REPORT_ONCE(
            "cannot create a CPU timer (see RLIMIT_SIGPENDING): a task that computes loses its P but keeps its CPU");
}

static bool signal_now(struct m *m)
{
    unsigned open = GATE_OPEN;
    if (PEEK(m->gate) != open || !may_signal() || !atomic_compare_exchange_strong(&m->gate, &open, GATE_SENDING))
        return false;
    POKE(m->signal_sent, true);
    race_point();
    bool sent = os_urge_now(m->tid) == 0;
    STORE_RELEASE(m->gate, GATE_OPEN);
    return sent;
}

void preempt_close_gate(struct m *m)
{
    unsigned state, steps = 0;
    while ((state = LOAD_ACQUIRE(m->gate)) != GATE_CLOSED) {
        if (state == GATE_SENDING)
            spin_step(&steps);
        else if (atomic_compare_exchange_weak(&m->gate, &state, GATE_CLOSED))
            break;
    }
    if (!PEEK(m->signal_sent)) return;
    os_signals_drain();
    POKE(m->signal_sent, false);
}

bool request_signal(struct m *m, uint64_t turn)
{
    ASSERT_SCHED_LOCKED();
    /* By the thread's own clock, so that one which the kernel is not running is not blamed. */
    int64_t cpu_time = os_thread_cpu_time(m->tid);
    if (m->urged_turn == turn) return cpu_time - m->urged_at_cpu_time > (2 + PEEK(m->put_off)) * sched.tick;
    m->urged_turn = turn;
    m->urged_at_cpu_time = cpu_time;
    POKE(m->put_off, false);
    if (!signal_now(m)) request_signal_on_tick(m);
    return false;
}
