/* A debug build's check that a thread makes no system call while it holds the scheduler's lock. */
#include "platform/linux/syscall.h"

#ifdef CEDE_CHECKED

#include <stdio.h>
#include <stdlib.h>

static _Thread_local bool forbidden __attribute__((tls_model("initial-exec")));

__attribute__((noinline)) void os_forbid_system_calls(bool forbid)
{
    forbidden = forbid;
}

__attribute__((noinline)) long os_check_system_call(long number)
{
    /* Another of the runtime's locks may be contended, and a signal handler may run at any time. */
    if (!forbidden || number == SYS_futex) return number;
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_ONSTACK)) return number;
    forbidden = false;
    dprintf(STDERR_FILENO, "cede: system call %ld is made under the scheduler's lock\n", number);
    abort();
}

#endif
