/* The system calls that can block, and that the kernel restarts after a handler. The others that block fail with EINTR.
 */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

static inline bool system_call_may_block(long number)
{
    switch (number) {
#ifdef SYS_open
    case SYS_open:
#endif
    case SYS_openat: /* of a FIFO */
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_tee:
    case SYS_vmsplice:
    case SYS_ioctl:
    case SYS_fcntl:
    case SYS_flock:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case SYS_getrandom:
        return true;
    default:
        return false;
    }
}
