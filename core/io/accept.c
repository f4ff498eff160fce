/* accept has no flag that keeps one call from blocking, and a listener's own flags are not ours to change. They are
 * read on every call, since a plain close may have given the number to another listener. */
#include <fcntl.h>
#include <netinet/tcp.h>

#include "core/io/new_fd.h"
#include "core/sched/preemption.h"
#include "platform/file.h"
#include "platform/net.h"

static ssize_t try_to_accept(int listener, void *unused)
{
    (void)unused;
    struct address peer;
    int fd = os_socket_accept(listener, &peer);
    if (fd == -ECONNABORTED) return -EINTR; /* the peer gave up, and others may be queued behind it */
    if (fd < 0) return fd;
    bool is_ip = peer.any.sa_family == AF_INET || peer.any.sa_family == AF_INET6;
    fd_adopt(fd, is_ip && os_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0);
    return fd;
}

/* The kernel reserves the new fd first, even if no connection has come. */
static ssize_t try_nonblocking_listener(int listener, void *deadline)
{
    if (!new_fd_begin(*(int64_t *)deadline)) return FD_TRY_LATER;
    ssize_t result = try_to_accept(listener, NULL);
    new_fd_end();
    return result;
}

static ssize_t try_blocking_listener(int listener, void *unused)
{
    return fd_attempt_if_ready(listener, POLLIN, try_to_accept, unused);
}

int cede_accept(int fd, int64_t deadline)
{
    STOP_POINT();
    struct fd_ref listener = fd_ref(fd);
    int flags = os_file_flags(fd);
    if (flags < 0) return flags;
    if (flags & O_NONBLOCK) return (int)fd_retry(listener, POLLIN, try_nonblocking_listener, &deadline, deadline);
    int listens = os_socket_get(fd, SO_ACCEPTCONN); /* or the mistake would show only when the fd had input */
    if (listens <= 0) return listens ? listens : -EINVAL;
    return (int)fd_retry(listener, POLLIN, try_blocking_listener, NULL, deadline);
}
