/* Asking a task to give way: the flag that yield points honour, and the two ways of sending SIGURG.
 *
 * A signal sent at once can hit a thread that is entering a sleep, which then fails with EINTR. So that is only for
 * movable tasks, which promise not to sleep. Every other task gets its signal from a timer on its thread's CPU clock,
 * which the kernel raises on the way back to user mode. A late signal of that kind is harmless to any task.
 *
 * gate.c keeps the first kind from other tasks. An old kernel lacks the second kind, and gVisor both: there a task that
 * computes loses its P to the backstop, and its thread runs on until its next cede call. */
#include "preempt/request.h"
#include "core/base/settings.h"
#include "core/sched/sched.h"
#include "platform/kernel.h"
#include "preempt/gate.h"
#include "preempt/handler.h"
#include "preempt/real_time.h"

void request_hint(bool wanted)
{
    ASSERT_SCHED_LOCKED();
    if (load_racy(cede_internal_attention) != wanted)
        __atomic_store_n(&cede_internal_attention, wanted, __ATOMIC_RELAXED);
}

void request_give_way(struct m *m, uint64_t schedtick, bool at_any_call)
{
    request_hint(true);
    store_relaxed(m->asked_schedtick, schedtick);
    atomic_fetch_or(&m->preempt_flags, PREEMPT_GIVE_WAY | (at_any_call ? PREEMPT_AT_ANY_CALL : 0));
}

void request_withdraw(struct m *m)
{
    store_relaxed(m->asked_schedtick, 0);
    m->signalled_schedtick = 0;
    store_relaxed(m->put_off, false);
}

bool may_signal(void)
{
    if (!handler_may_divert()) return false;
    if (handler_is_installed()) return true;
    REPORT_ONCE("the program replaced the SIGURG handler: a task that computes now loses its P but keeps its CPU");
    return false;
}

bool may_signal_on_tick(void)
{
    return os_kernel_kind() == KERNEL_CURRENT && may_signal();
}

/* Returns what it replaces. */
static int replace_cpu_timer(struct m *m, int timer)
{
    lock_acquire(&m->cpu_timer_lock, RANK_CPU_TIMER);
    int before = atomic_exchange(&m->cpu_timer, timer);
    lock_release(&m->cpu_timer_lock);
    return before;
}

void request_thread_begins(struct m *m)
{
    replace_cpu_timer(m, CPU_TIMER_NONE);
    real_time_thread_begins();
}

void request_thread_ends(struct m *m)
{
    real_time_thread_ends();
    int timer = replace_cpu_timer(m, CPU_TIMER_NO_THREAD);
    if (timer >= 0) os_cpu_timer_delete(timer);
}

void request_signal_on_tick(struct m *m)
{
    if (!may_signal_on_tick()) return;
    lock_acquire(&m->cpu_timer_lock, RANK_CPU_TIMER);
    int timer = load_relaxed(m->cpu_timer);
    if (timer < 0 && timer != CPU_TIMER_NO_THREAD) store_relaxed(m->cpu_timer, timer = os_cpu_timer_create(m->tid));
    if (timer >= 0) os_cpu_timer_arm(timer);
    lock_release(&m->cpu_timer_lock);
    if (timer < 0 && timer != CPU_TIMER_NO_THREAD)
        REPORT_ONCE(
            "cannot create a CPU timer (see RLIMIT_SIGPENDING): a task that computes loses its P but keeps its CPU");
}

static bool signal_now(struct m *m)
{
    unsigned gate = gate_hold(m, GATE_MOVABLE);
    bool sent = gate && may_signal() && gate_send(m);
    if (gate) gate_release(m, gate);
    return sent;
}

enum signal_step request_signal_step(struct m *m, uint64_t schedtick, int64_t cpu_time, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    int64_t computed = cpu_time - m->last_look.cpu_time, elapsed = now - m->last_look.at;
    m->last_look.cpu_time = cpu_time;
    m->last_look.at = now;
    if (m->signalled_schedtick == schedtick) {
        /* A thread that keeps calling sched_yield on a busy CPU runs only between ticks, for moments that never add up.
         */
        if (computed > 0) m->ran_since_signal += max64(computed, min64(elapsed, CEDE_MS));
        int64_t allowed = (2 + load_relaxed(m->put_off)) * sched.shares.settings.tick;
        return m->ran_since_signal > allowed ? SIGNAL_HAS_FAILED : SIGNAL_WAIT;
    }
    m->signalled_schedtick = schedtick;
    m->ran_since_signal = 0;
    store_relaxed(m->put_off, false);
    return SIGNAL_SEND;
}

void explain_missing_signal(void)
{
    if (os_kernel_kind() == KERNEL_CURRENT || !settings.async_preempt) return;
    REPORT_ONCE("on %s a signal could interrupt system calls, so none is sent: a task that computes loses its P, "
                "but keeps its CPU until its next cede call",
                os_kernel_name());
}

void request_signal(struct m *m)
{
    if (signal_now(m)) return;
    explain_missing_signal();
    request_signal_on_tick(m);
}
