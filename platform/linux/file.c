#include "platform/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "platform/kernel.h"
#include "platform/linux/syscall.h"

enum { WRITE_WITHOUT_SIGPIPE = 0x100 }; /* RWF_NOSIGNAL, since Linux 6.18 */
enum { MEMORY_DEVICES = 1, ZERO_DEVICE = 5 };

ssize_t os_socket_transfer(int fd, const struct transfer *transfer)
{
    int flags = transfer->writing ? MSG_DONTWAIT | MSG_NOSIGNAL : MSG_DONTWAIT;
    const struct iovec *first = transfer->buffers;
    if (transfer->count == 1)
        return SYSCALL(transfer->writing ? SYS_sendto : SYS_recvfrom, fd, first->iov_base, first->iov_len, flags);
    struct msghdr message = {.msg_iov = (struct iovec *)first, .msg_iovlen = transfer->count};
    return SYSCALL(transfer->writing ? SYS_sendmsg : SYS_recvmsg, fd, &message, flags);
}

static bool is_open_for(int fd, bool writing)
{
    int flags = os_file_flags(fd);
    return flags >= 0 && (flags & O_ACCMODE) != (writing ? O_RDONLY : O_WRONLY);
}

static long transfer_vector(int fd, const struct transfer *transfer, int flags)
{
    if (!flags) return SYSCALL(transfer->writing ? SYS_writev : SYS_readv, fd, transfer->buffers, transfer->count);
    long result =
        SYSCALL(transfer->writing ? SYS_pwritev2 : SYS_preadv2, fd, transfer->buffers, transfer->count, -1, 0, flags);
    return result == -ENOSYS ? -EOPNOTSUPP : result;
}

static long write_with_sigpipe_blocked(int fd, const struct transfer *transfer, int flags)
{
    /* With SIGURG blocked too, a movable task stays on the thread whose mask this is. */
    signal_mask blocked = SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGURG), before = 0, pending = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof blocked);
    if (before & SIGNAL_BIT(SIGPIPE)) SYSCALL(SYS_rt_sigpending, &pending, sizeof pending);
    long result = transfer_vector(fd, transfer, flags);
    if (result == -EPIPE && !(pending & SIGNAL_BIT(SIGPIPE))) {
        signal_mask raised = SIGNAL_BIT(SIGPIPE);
        struct timespec no_wait = {0};
        SYSCALL(SYS_rt_sigtimedwait, &raised, NULL, &no_wait, sizeof raised);
    }
    os_signals_set(before);
    return result;
}

ssize_t os_file_transfer(int fd, const struct transfer *transfer, bool may_block)
{
    static atomic_bool kernel_lacks_flag;
    if (os_kernel_kind() == KERNEL_GVISOR) {
        /* It waits in spite of RWF_NOWAIT, and a call that moves nothing may wait or fail. */
        if (!may_block) return -EOPNOTSUPP;
        if (transfer->count == 1 && !transfer->buffers->iov_len) return is_open_for(fd, transfer->writing) ? 0 : -EBADF;
    }
    int flags = may_block ? 0 : RWF_NOWAIT;
    if (!transfer->writing) return transfer_vector(fd, transfer, flags);
    if (may_block || atomic_load(&kernel_lacks_flag)) return write_with_sigpipe_blocked(fd, transfer, flags);
    long result = transfer_vector(fd, transfer, flags | WRITE_WITHOUT_SIGPIPE);
    if (result != -EOPNOTSUPP) return result;
    result = write_with_sigpipe_blocked(fd, transfer, flags);
    if (result != -EOPNOTSUPP) atomic_store(&kernel_lacks_flag, true); /* or it was the file that refused */
    return result;
}

void os_write_stderr(const char *text, size_t length)
{
    os_file_transfer(STDERR_FILENO, &(struct transfer){true, &(struct iovec){(void *)text, length}, 1}, true);
}

int os_file_facts(int fd, struct file_facts *facts)
{
    struct stat status = {0};
    int error = (int)SYSCALL(SYS_fstat, fd, &status);
    mode_t mode = status.st_mode;
    /* Asked not to block, /dev/zero stops short whenever another thread wants the CPU. */
    bool is_zero = S_ISCHR(mode) && status.st_rdev == makedev(MEMORY_DEVICES, ZERO_DEVICE);
    *facts =
        (struct file_facts){status.st_ino, status.st_dev, S_ISREG(mode) || S_ISDIR(mode) || S_ISBLK(mode) || is_zero,
                            S_ISFIFO(mode), S_ISCHR(mode)};
    return error;
}

bool os_file_is_terminal(int fd)
{
    struct termios modes; /* larger than the kernel's */
    return SYSCALL(SYS_ioctl, fd, TCGETS, &modes) == 0;
}

int os_file_flags(int fd)
{
    return (int)SYSCALL(SYS_fcntl, fd, F_GETFL);
}

bool os_pipe_is_named(int fd, const struct file_facts *facts)
{
    static _Atomic uint64_t home_of_pipes;
    if (facts->file_system == atomic_load(&home_of_pipes)) return false;
    struct statfs system = {0};
    SYSCALL(SYS_fstatfs, fd, &system);
    if (system.f_type != PIPEFS_MAGIC) return true;
    atomic_store(&home_of_pipes, facts->file_system);
    return false;
}

bool os_pipe_has_room(int fd)
{
    int queued = 0;
    if (os_kernel_kind() != KERNEL_GVISOR || SYSCALL(SYS_ioctl, fd, FIONREAD, &queued) != 0 || !queued) return true;
    long size = SYSCALL(SYS_fcntl, fd, F_GETPIPE_SZ);
    return size < 0 || size - queued >= PIPE_BUF || os_poll_now(&(struct pollfd){.fd = fd}, 1) > 0;
}

ssize_t os_pipe_read_now(int fd, const struct transfer *transfer)
{
    return SYSCALL(SYS_vmsplice, fd, transfer->buffers, transfer->count, SPLICE_F_NONBLOCK);
}

int os_poll_now(struct pollfd *fds, size_t count)
{
    struct timespec no_wait = {0};
    return (int)SYSCALL(SYS_ppoll, fds, count, &no_wait, NULL, 0);
}

static int open_for_writing(const char *path, int flags)
{
    long fd = SYSCALL(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK | flags, 0666);
    if (fd >= 0) SYSCALL(SYS_fcntl, fd, F_SETFL, flags & O_APPEND);
    return above_standard_streams(fd);
}

int os_file_create(const char *path)
{
    return open_for_writing(path, O_TRUNC);
}

int os_file_create_shared(const char *path)
{
    int fd = open_for_writing(path, O_APPEND);
    if (fd < 0) return fd;
    if (SYSCALL(SYS_flock, fd, LOCK_EX | LOCK_NB) != -EWOULDBLOCK) SYSCALL(SYS_ftruncate, fd, 0);
    SYSCALL(SYS_flock, fd, LOCK_SH | LOCK_NB);
    return fd;
}
