/* The SIGURG handler. It declines, or it rewrites the saved context to enter the trampoline; at most it yields
 * the CPU besides. It may call only the platform layer and report. */
#include "preempt/handler.h"
#include "core/base/settings.h"
#include "core/sched/observers.h"
#include "core/sched/sched.h"
#include "platform/kernel.h"
#include "preempt/giveway.h"
#include "preempt/interrupt.h"
#include "preempt/real_time.h"
#include "preempt/request.h"
#include "preempt/safepoint.h"
#include "preempt/stop.h"

/* For the trampoline's frames, below the copy of the signal frame. */
#define TRAMPOLINE_ROOM ((size_t)8 << 10)

static struct sigaction programs_action;

/* The task could not stop here. Try again after another tick of computing. */
static void decline(struct m *m)
{
    COUNT(declined);
    if (load_relaxed(m->cpu_timer) >= 0) os_cpu_timer_arm(load_relaxed(m->cpu_timer));
}

static bool has_room(struct span stack, void *context)
{
    struct span frame = frame_span(context);
    uintptr_t floor = frame_stack_floor(context);
    return span_holds(stack, floor) && floor - stack.begin >= frame.end - frame.begin + TRAMPOLINE_ROOM;
}

static void check_signal_stack(struct m *m, void *context)
{
    struct span stack = frame_signal_stack(context);
    if (stack.begin == m->signal_stack.begin) return;
    REPORT_ONCE(
        "a task changed its thread's alternate signal stack: cede keeps a new one, and puts its own back for none");
    if (stack.begin == stack.end) frame_set_signal_stack(context, m->signal_stack);
}

static bool can_stop(struct task *task, struct m *m, void *context)
{
    if (load_relaxed(task->inside)) {
        /* A task that is nearly always inside stops at its next call instead. */
        atomic_fetch_or(&m->preempt_flags, PREEMPT_AT_ANY_CALL);
        return false;
    }
    check_signal_stack(m, context);
    struct span stack = fiber_stack(task->fiber);
    if (span_holds(stack, (uintptr_t)context)) return false; /* the copy would overwrite this handler's frame */
    if (!has_room(stack, context)) return false;             /* nearly full, or a coroutine's or a handler's stack */
    /* Where it may hold a lock that every task needs, it gets one more tick to come out. */
    return !is_system_code(frame_pc(context)) || atomic_exchange(&m->put_off, true);
}

bool handler_may_divert(void)
{
    return settings.async_preempt && !sanitizers_forbid_signals() && os_kernel_kind() != KERNEL_GVISOR;
}

static SIGNAL_ENTRY void on_sigurg(int signal, siginfo_t *info, void *context)
{
    struct task *task = task_current();
    if (os_sample_periods(info)) {
        observers.on_sample(task, context, os_sample_periods(info));
        return;
    }
    struct m *m = task ? task->m : NULL;
    if (!os_sigurg_is_ours(info, m && load_relaxed(m->signal_sent))) {
        os_signal_forward(&programs_action, signal, info, context);
        return;
    }
    real_time_on_signal();
    if (observers.on_sigurg(task, context) || !m) return;
    if (info->si_code != SI_TIMER) store_relaxed(m->signal_sent, false);
    interrupt_on_signal(task, context);
    if (!handler_may_divert()) return;
    if (stop_is_wanted(task, context) && !load_relaxed(task->inside) && can_stop(task, m, context)) {
        frame_divert(context, trampoline);
        return;
    }
    /* Meant for a run that is over; or for a blocked call, and the task should come out of it without delay. */
    if (load_relaxed(m->p) ? !is_asked(m) : info->si_code != SI_TIMER && task->fiber->interruptible_depth) return;
    if (load_relaxed(task->off_depth))
        COUNT(declined); /* the end of the section honours the request */
    else if (can_stop(task, m, context))
        frame_divert(context, trampoline);
    else
        decline(m);
}

void handler_install(void)
{
    if (!handler_is_installed()) os_signal_handle(SIGURG, on_sigurg, &programs_action);
}

bool handler_is_installed(void)
{
    return os_signal_is_handled_by(SIGURG, on_sigurg);
}

bool preempt_handler_is_ready(void)
{
    static atomic_flag installed_for_reports = ATOMIC_FLAG_INIT;
    if (!settings.async_preempt && !atomic_flag_test_and_set(&installed_for_reports)) handler_install();
    return handler_is_installed();
}
