/* The signals that end a program: a crash in a task, a stack overflow, and SIGQUIT. */
#include <string.h>
#include <unistd.h>

#include "core/diag/backtrace_text.h"
#include "core/diag/crash.h"
#include "core/diag/dump.h"
#include "core/diag/inspect.h"
#include "core/diag/reporter.h"
#include "core/diag/watchdog.h"

enum { FRAMES_MAX = 1 << 18 };
/* A program that handles a fault itself may do so all the time, as a garbage collector does. */
enum { HANDLED_FAULTS_REPORTED = 3 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction programs_actions[NSIG];
static struct output out; /* the inspection guards it */

static void begin_report(void *context)
{
    inspect_begin(context, true);
    out = (struct output){.fd = STDERR_FILENO};
}

static void print_backtrace(void *context)
{
    struct backtrace trace = {.frames = os_map_sparse(FRAMES_MAX * sizeof(uintptr_t)),
                              .capacity = FRAMES_MAX,
                              .entry = (uintptr_t)task_current()->fiber->fn};
    if (!trace.frames) return;
    backtrace_from_signal(&trace, context);
    backtrace_print(&out, &trace);
    os_unmap(trace.frames, FRAMES_MAX * sizeof(uintptr_t));
}

static bool is_overflow(int signal, siginfo_t *info, struct task *task, void *context)
{
    struct span guard = {(uintptr_t)task->fiber->base, fiber_stack(task->fiber).begin};
    if (signal != SIGSEGV || info->si_code <= 0) return false;
    if (info->si_code != SI_KERNEL) return span_holds(guard, (uintptr_t)info->si_addr);
    /* The kernel found no room on the stack for another signal's frame. */
    struct span frame = frame_span(context);
    return span_holds(guard, frame_stack_floor(context) - (frame.end - frame.begin));
}

static void report_crash(int signal, siginfo_t *info, struct task *task, bool overflow, void *context)
{
    begin_report(context);
    output_print(&out, "cede: %s%s in ", overflow ? "stack overflow" : "SIG", overflow ? "" : sigabbrev_np(signal));
    output_task(&out, task->id, task->name);
    if (overflow)
        output_print(&out, ": its stack is %zuK; raise stack_size in its cede_opts, or CEDE_STACK for all tasks",
                     stack_class_size(task->fiber->stack_class) >> 10);
    else if (info->si_code > 0)
        output_print(&out, ", at address %#lx", (uintptr_t)info->si_addr);
    output_print(&out, "\n");
    output_flush(&out); /* whatever becomes of the backtrace */
    backtraces_run(print_backtrace, context);
    output_flush(&out);
    inspect_end();
}

static void die(int signal)
{
    reporter_finish();
    os_signal_die(signal);
}

static SIGNAL_ENTRY void on_crash(int signal, siginfo_t *info, void *context)
{
    static atomic_int handled_faults;
    int saved_errno = errno;
    struct sigaction *action = &programs_actions[signal];
    bool is_handled = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    bool is_fault = info->si_code > 0;
    if (is_fault && watchdog_on_fault()) { /* a report itself has crashed */
        os_signal_die(signal);
        return;
    }
    /* One that another process sent says nothing of the task that it happened to land on. */
    struct task *task = is_fault || info->si_pid == getpid() ? task_current() : NULL;
    bool overflow = task && is_overflow(signal, info, task, context);
    if (task && (overflow || !is_handled || atomic_fetch_add(&handled_faults, 1) < HANDLED_FAULTS_REPORTED))
        report_crash(signal, info, task, overflow, context);
    errno = saved_errno;
    if (is_handled && !overflow)
        os_signal_forward(action, signal, info, context);
    else if (is_fault || action->sa_handler == SIG_DFL)
        die(signal);
}

static SIGNAL_ENTRY void on_sigquit(int signal, siginfo_t *info, void *context)
{
    (void)info;
    /* A handler that the program installed later may pass the signal on to this one; then the program lives. */
    bool is_fatal = os_signal_is_handled_by(SIGQUIT, on_sigquit);
    int saved_errno = errno;
    if (!process_is_forked) {
        begin_report(context);
        output_print(&out, "cede: SIGQUIT; every task\n");
        dump_tasks(&out);
        output_flush(&out);
        inspect_end();
    }
    if (is_fatal) die(signal);
    errno = saved_errno;
}

void crash_handlers_install(void)
{
    /* TSan reports crashes itself, and would report the unwinder for allocating in a handler. */
    for (size_t i = 0; !RACES_ARE_CHECKED && i < sizeof crash_signals / sizeof *crash_signals; i++)
        os_signal_handle(crash_signals[i], on_crash, &programs_actions[crash_signals[i]]);
    if (os_signal_has_default_action(SIGQUIT)) os_signal_handle(SIGQUIT, on_sigquit, &programs_actions[SIGQUIT]);
}
