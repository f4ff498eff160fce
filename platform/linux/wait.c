/* Clocks, and the ways in which a thread waits. */
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "platform/linux/syscall.h"

int64_t os_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return from_timespec(now);
}

int64_t os_tick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return from_timespec(resolution);
}

bool os_futex_wait(atomic_uint *word, unsigned expected, int64_t deadline)
{
    struct timespec until = to_timespec(deadline);
    return SYSCALL(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == INT64_MAX ? NULL : &until, NULL,
                   FUTEX_BITSET_MATCH_ANY) != -ETIMEDOUT;
}

void os_futex_wake(atomic_uint *word)
{
    SYSCALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

void os_yield(void)
{
    SYSCALL(SYS_sched_yield);
}

int os_close(int fd)
{
    return (int)SYSCALL(SYS_close, fd);
}

int os_timerfd_open(void)
{
    return above_standard_streams(SYSCALL(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC));
}

void os_timerfd_set(int timerfd, int64_t deadline)
{
    struct itimerspec setting = {.it_value = to_timespec(deadline)};
    SYSCALL(SYS_timerfd_settime, timerfd, TFD_TIMER_ABSTIME, &setting, NULL);
}

int os_timerfd_wait(int timerfd, int other_fd)
{
    if (other_fd >= 0) {
        struct pollfd fds[] = {{.fd = timerfd, .events = POLLIN}, {.fd = other_fd, .events = POLLIN}};
        SYSCALL(SYS_ppoll, fds, 2);
        if (!fds[0].revents) return 0;
    }
    uint64_t expirations;
    long result = SYSCALL(SYS_read, timerfd, &expirations, sizeof expirations);
    return result < 0 && result != -EINTR ? (int)result : 0;
}

int os_poller_open(void)
{
    return above_standard_streams(SYSCALL(SYS_epoll_create1, EPOLL_CLOEXEC));
}

static int control(int poller, int operation, int fd, int events, uint64_t key)
{
    struct epoll_event event = {.events = (uint32_t)events | EPOLLET, .data.u64 = key};
    return (int)SYSCALL(SYS_epoll_ctl, poller, operation, fd, &event);
}

int os_poller_watch(int poller, int fd, int events, uint64_t key)
{
    return control(poller, EPOLL_CTL_ADD, fd, events, key);
}

int os_poller_change(int poller, int fd, int events, uint64_t key)
{
    return control(poller, EPOLL_CTL_MOD, fd, events, key);
}

void os_poller_forget(int poller, int fd)
{
    control(poller, EPOLL_CTL_DEL, fd, 0, 0);
}

int os_poller_wait(int poller, struct poll_event *events, bool block)
{
    struct epoll_event ready[POLL_BATCH];
    int count = (int)SYSCALL(SYS_epoll_pwait, poller, ready, POLL_BATCH, block ? -1 : 0, NULL);
    for (int i = 0; i < count; i++) events[i] = (struct poll_event){ready[i].data.u64, (int)ready[i].events};
    return count == -EINTR ? 0 : count;
}

int os_eventfd_open(void)
{
    return above_standard_streams(SYSCALL(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void os_eventfd_signal(int eventfd)
{
    uint64_t one = 1;
    SYSCALL(SYS_write, eventfd, &one, sizeof one);
}
