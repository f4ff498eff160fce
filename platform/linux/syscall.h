/* System calls made directly: glibc's wrappers write errno, and many are cancellation points. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "platform/platform.h"

#ifdef CEDE_CHECKED
/* Aborts if os_forbid_system_calls is in force. Returns the number. */
long os_check_system_call(long number);
#else
#define os_check_system_call(number) (number)
#endif

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                                                  \
    cpu_syscall(os_check_system_call(number), (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* SYSCALL(SYS_close, fd) */
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* A seccomp filter may kill for a call that it does not expect, as systemd's can, and there is no asking which. */
static inline bool system_calls_are_filtered(void)
{
    return SYSCALL(SYS_prctl, PR_GET_SECCOMP) > 0;
}

#define NS_PER_SECOND 1000000000

static inline struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

static inline int64_t from_timespec(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* What pthread_getcpuclockid gives: the complemented id, above the bits for "one thread" and "scheduler's clock". */
static inline clockid_t thread_cpu_clock(int tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

/* A program that closed a standard stream would otherwise print into the runtime's fd, or reopen the stream over it. */
static inline int above_standard_streams(long fd)
{
    if (fd < 0 || fd > STDERR_FILENO) return (int)fd;
    long moved = SYSCALL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    os_close((int)fd);
    return (int)moved;
}

/* `text` is zeroed by the caller, and stays a string. Returns the length. */
static inline long read_start_of_file(const char *path, char *text, size_t size)
{
    long fd = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return fd;
    long length = SYSCALL(SYS_read, fd, text, size - 1);
    os_close((int)fd);
    return length;
}
