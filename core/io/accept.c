/* accept has no flag that keeps one call from blocking, and a listener's own flags are not ours to change. They are
 * read on every call, since a plain close may have given the number to another listener. */
#include <netinet/tcp.h>

#include "core/io/backoff.h"
#include "core/io/fd.h"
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

/* Two who saw the same connection would both call accept, and one would block. So they take turns, and -EBUSY says
 * that it is another's. A rival that does not go through this fd number can still get in between. */
static ssize_t try_blocking_listener(int listener, void *unused)
{
    static atomic_bool turns[1024];
    atomic_bool *turn = &turns[(size_t)listener % (sizeof turns / sizeof *turns)];
    if (atomic_exchange(turn, true)) return -EBUSY;
    ssize_t result = os_poll_now(&(struct pollfd){.fd = listener, .events = POLLIN}, 1);
    if (result > 0) {
        cede_blocking_begin();
        result = try_to_accept(listener, unused);
        cede_blocking_end();
    } else if (result == 0) {
        result = -EAGAIN;
    }
    STORE_RELEASE(*turn, false);
    return result;
}

int cede_accept(int fd, int64_t deadline)
{
    int blocks = os_socket_blocks(fd);
    if (blocks <= 0) return blocks ? blocks : (int)fd_retry(fd, POLLIN, try_to_accept, NULL, deadline);
    int listens = os_socket_listens(fd); /* or the mistake would show only when the fd had input */
    if (listens <= 0) return listens ? listens : -EINVAL;
    return (int)fd_retry_with_pauses(fd, POLLIN, try_blocking_listener, NULL, deadline);
}
