#include "platform/child.h"

#include <sys/wait.h>

#include "platform/linux/syscall.h"

int os_child_reap(pid_t pid, int *status)
{
    long result = SYSCALL(SYS_wait4, pid, status, WNOHANG, NULL);
    return result > 0 ? 0 : result == 0 ? -EAGAIN : (int)result;
}

int os_child_open(pid_t pid)
{
    return above_standard_streams(SYSCALL(SYS_pidfd_open, pid, 0));
}
