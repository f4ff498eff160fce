#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "platform/linux/syscall.h"

/* Their addresses mark cede's own SIGURGs. */
static char sigurg_mark, sample_mark;

signal_mask os_signals_set(signal_mask mask)
{
    signal_mask before = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

signal_mask os_signals_get(void)
{
    signal_mask mask = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}

void os_signals_drain(void)
{
    SYSCALL(SYS_getpid); /* pending signals are delivered on the way out of any system call */
}

void os_signal_handle(int signal, signal_handler *handler, struct sigaction *before)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(signal, NULL, before); /* first, so that the handler never finds it unset */
    sigaction(signal, &action, NULL);
}

bool os_signal_is_handled_by(int signal, signal_handler *handler)
{
    struct sigaction action;
    sigaction(signal, NULL, &action);
    return action.sa_sigaction == handler && (action.sa_flags & SA_SIGINFO);
}

bool os_signal_has_default_action(int signal)
{
    struct sigaction action;
    sigaction(signal, NULL, &action);
    return action.sa_handler == SIG_DFL;
}

/* The kernel's set is the first word of glibc's. In a frame, only that word exists. */
static signal_mask first_word(const sigset_t *set)
{
    signal_mask mask;
    memcpy(&mask, set, sizeof mask);
    return mask;
}

void os_signal_forward(struct sigaction *action, int signal, siginfo_t *info, void *context)
{
    struct sigaction called = *action;
    if (called.sa_handler == SIG_DFL || called.sa_handler == SIG_IGN) return;
    if (called.sa_flags & SA_RESETHAND) action->sa_handler = SIG_DFL;
    signal_mask mask = frame_mask(context) | first_word(&called.sa_mask);
    os_signals_set(called.sa_flags & SA_NODEFER ? mask : mask | SIGNAL_BIT(signal));
    if (called.sa_flags & SA_SIGINFO)
        called.sa_sigaction(signal, info, context);
    else
        called.sa_handler(signal);
}

size_t os_signal_stack_size(void)
{
    /* The program's own handlers run there too, and may nest. Untouched pages cost nothing. */
    return (size_t)sysconf(_SC_SIGSTKSZ) * 2 + ((size_t)128 << 10);
}

static stack_t to_stack(struct span span)
{
    size_t size = span.end - span.begin;
    return (stack_t){.ss_sp = (void *)span.begin, .ss_size = size, .ss_flags = size ? 0 : SS_DISABLE};
}

void os_signal_stack_set(struct span stack)
{
    stack_t setting = to_stack(stack);
    SYSCALL(SYS_sigaltstack, &setting, NULL);
}

struct span frame_signal_stack(const void *context)
{
    const stack_t *stack = &((const ucontext_t *)context)->uc_stack;
    return (struct span){(uintptr_t)stack->ss_sp, (uintptr_t)stack->ss_sp + stack->ss_size};
}

void frame_set_signal_stack(void *context, struct span stack)
{
    ((ucontext_t *)context)->uc_stack = to_stack(stack);
}

signal_mask frame_mask(const void *context)
{
    return first_word(&((const ucontext_t *)context)->uc_sigmask);
}

void frame_set_mask(void *context, signal_mask mask)
{
    memcpy(&((ucontext_t *)context)->uc_sigmask, &mask, sizeof mask);
}

int os_sigurg_send(int tid)
{
    siginfo_t info = {.si_signo = SIGURG, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &sigurg_mark;
    return (int)SYSCALL(SYS_rt_tgsigqueueinfo, SYSCALL(SYS_getpid), tid, SIGURG, &info);
}

static int create_timer(clockid_t clock, int tid, void *mark)
{
    struct sigevent event = {
        .sigev_value.sival_ptr = mark, .sigev_signo = SIGURG, .sigev_notify = SIGEV_THREAD_ID, ._sigev_un._tid = tid};
    int timer = 0;
    long result = SYSCALL(SYS_timer_create, clock, &event, &timer);
    return result < 0 ? (int)result : timer;
}

int os_cpu_timer_create(int tid)
{
    return create_timer(thread_cpu_clock(tid), tid, &sigurg_mark);
}

static int create_ticker(clockid_t clock, void *mark, int64_t first, int64_t period)
{
    int timer = create_timer(clock, os_thread_id(), mark);
    struct itimerspec setting = {.it_interval = to_timespec(period), .it_value = to_timespec(first)};
    if (timer >= 0) SYSCALL(SYS_timer_settime, timer, 0, &setting, NULL);
    return timer;
}

int os_sigurg_ticker_create(int64_t period)
{
    return create_ticker(CLOCK_MONOTONIC, &sigurg_mark, period, period);
}

int os_sample_timer_create(int64_t first, int64_t period)
{
    return create_ticker(CLOCK_THREAD_CPUTIME_ID, &sample_mark, first, period);
}

unsigned os_sample_periods(const siginfo_t *info)
{
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &sample_mark ? 1 + (unsigned)info->si_overrun : 0;
}

void os_signal_die(int signal)
{
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    long process = SYSCALL(SYS_getpid);
    if (process == 1) SYSCALL(SYS_exit_group, 128 + signal); /* which the kernel shields from default actions */
    SYSCALL(SYS_tgkill, process, os_thread_id(), signal);
}

void os_cpu_timer_arm(int timer)
{
    /* Setting it anew would undo a tick that has found it due, if the thread has lost its CPU since. */
    struct itimerspec left = {0};
    SYSCALL(SYS_timer_gettime, timer, &left);
    if (left.it_value.tv_nsec) return;
    /* Relative: an absolute time that had passed would fire from this call, and could interrupt a sleep. */
    struct itimerspec soonest = {.it_value.tv_nsec = 1};
    SYSCALL(SYS_timer_settime, timer, 0, &soonest, NULL);
}

void os_cpu_timer_repeat(int timer)
{
    struct timespec under_a_tick = to_timespec(NS_PER_SECOND / 2000);
    SYSCALL(SYS_timer_settime, timer, 0, (&(struct itimerspec){under_a_tick, under_a_tick}), NULL);
}

void os_cpu_timer_delete(int timer)
{
    SYSCALL(SYS_timer_delete, timer);
}

bool os_sigurg_is_ours(const siginfo_t *info, bool expected)
{
    if (info->si_code == SI_TIMER || info->si_code == SI_QUEUE) return info->si_value.sival_ptr == &sigurg_mark;
    return expected && info->si_code == SI_USER && info->si_pid == 0;
}
