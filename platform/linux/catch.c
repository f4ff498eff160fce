#include "platform/catch.h"

#include <gnu/libc-version.h>
#include <sys/signalfd.h>

#include "platform/linux/syscall.h"

enum { TAKEN_AT_ONCE = 16 };

typedef int sigaction_fn(int signal, const struct sigaction *action, struct sigaction *before);

/* The C library's own. It is set before any handler is. */
static sigaction_fn *_Atomic set_action;

int os_signal_catch(int signal, signal_handler *handler, struct sigaction *before)
{
    int errno_before = errno;
    if (!set_action) {
        void *own = os_module_function((uintptr_t)gnu_get_libc_version(), "sigaction");
        set_action = own ? (sigaction_fn *)own : sigaction;
    }
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    int error = set_action(signal, NULL, before) || set_action(signal, &action, NULL) ? -errno : 0;
    errno = errno_before;
    return error;
}

void os_signal_release(int signal, signal_handler *handler, const struct sigaction *before)
{
    struct sigaction now;
    if (set_action(signal, NULL, &now) == 0 && now.sa_sigaction == handler) set_action(signal, before, NULL);
}

void os_signal_raise(int signal)
{
    SYSCALL(SYS_tgkill, os_process_id(), os_thread_id(), signal);
}

int os_process_id(void)
{
    return (int)SYSCALL(SYS_getpid);
}

int os_signalfd_open(void)
{
    signal_mask none = 0;
    return above_standard_streams(SYSCALL(SYS_signalfd4, -1, &none, sizeof none, SFD_CLOEXEC | SFD_NONBLOCK));
}

void os_signalfd_set(int signalfd, signal_mask signals)
{
    SYSCALL(SYS_signalfd4, signalfd, &signals, sizeof signals, 0);
}

signal_mask os_signalfd_take(int signalfd)
{
    struct signalfd_siginfo taken[TAKEN_AT_ONCE] = {0};
    SYSCALL(SYS_read, signalfd, taken, sizeof taken);
    signal_mask signals = 0;
    for (int i = 0; i < TAKEN_AT_ONCE && taken[i].ssi_signo; i++) signals |= SIGNAL_BIT(taken[i].ssi_signo);
    return signals;
}

void os_eventfd_clear(int eventfd)
{
    uint64_t count;
    SYSCALL(SYS_read, eventfd, &count, sizeof count);
}
