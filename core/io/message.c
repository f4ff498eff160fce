/* Sending and receiving messages and datagrams. */
#include "core/io/backoff.h"
#include "core/io/fd.h"
#include "core/io/record.h"
#include "core/io/resolve.h"

/* ---- Receiving ---- */

struct receipt {
    struct msghdr *message;
    int flags;
};

static ssize_t try_to_receive(int fd, void *context)
{
    struct receipt *receipt = context;
    ssize_t result = os_socket_receive(fd, receipt->message, receipt->flags);
    if (result >= 0) order_acquire(FD_ORDER_KEY);
    return result;
}

ssize_t cede_recvmsg(int fd, struct msghdr *message, int flags, int64_t deadline)
{
    if (!message) return -EINVAL;
    if (flags & MSG_DONTWAIT) deadline = CEDE_NOWAIT;
    return fd_retry(fd_ref(fd), POLLIN, try_to_receive, &(struct receipt){message, flags}, deadline);
}

ssize_t cede_read_from(int fd, void *buf, size_t n, char from[CEDE_ADDRESS_MAX], int64_t deadline)
{
    struct address sender = {0};
    struct iovec data = {buf, n};
    struct msghdr message = {
        .msg_name = &sender.room, .msg_namelen = sizeof sender.room, .msg_iov = &data, .msg_iovlen = 1};
    ssize_t length = cede_recvmsg(fd, &message, 0, deadline);
    sender.length = message.msg_namelen;
    if (from) address_print(&sender, from); /* empty if the sender has no name, or nothing came */
    return length;
}

/* ---- Sending ---- */

struct dispatch {
    const struct msghdr *message;
    int flags;
};

/* The poller reports room in a Unix datagram socket only to those connected to it. */
static ssize_t try_to_send(int fd, void *context)
{
    const struct dispatch *dispatch = context;
    const struct msghdr *message = dispatch->message;
    order_release(FD_ORDER_KEY);
    ssize_t result = os_socket_send(fd, message, dispatch->flags);
    if (result != -EAGAIN || !message->msg_name || message->msg_namelen < sizeof(sa_family_t)) return result;
    return ((const struct sockaddr *)message->msg_name)->sa_family == AF_UNIX ? FD_TRY_LATER : -EAGAIN;
}

static ssize_t send_message(struct fd_ref ref, const struct msghdr *message, int flags, int64_t deadline)
{
    return fd_retry_with_pauses(ref, POLLOUT, try_to_send, &(struct dispatch){message, flags}, deadline);
}

ssize_t cede_sendmsg(int fd, const struct msghdr *message, int flags, int64_t deadline)
{
    if (!message) return -EINVAL;
    if (flags & MSG_DONTWAIT) deadline = CEDE_NOWAIT;
    return send_message(fd_ref(fd), message, flags, deadline);
}

struct datagram {
    struct fd_ref socket;
    struct iovec data;
};

static ssize_t send_to(const struct address *address, void *context, int64_t deadline)
{
    struct datagram *datagram = context;
    struct msghdr message = {
        .msg_name = (void *)&address->any, .msg_namelen = address->length, .msg_iov = &datagram->data, .msg_iovlen = 1};
    return send_message(datagram->socket, &message, 0, deadline);
}

/* The family of the addresses that the socket can send to, or an error. */
static int family_in_reach(int fd)
{
    struct address own;
    int error = os_socket_local_address(fd, &own);
    if (error) return error;
    address_unmap(&own);
    int family = own.any.sa_family;
    if (family != AF_INET && family != AF_INET6 && family != AF_UNIX) return -EAFNOSUPPORT;
    return address_is_v6_wildcard(&own) ? AF_UNSPEC : family;
}

ssize_t cede_write_to(int fd, const void *buf, size_t n, const char *to, int64_t deadline)
{
    struct datagram datagram = {fd_ref(fd), {(void *)buf, n}};
    int family = family_in_reach(fd);
    if (family < 0) return family;
    return resolve_and_use(to, family, TO_SEND, send_to, &datagram, deadline);
}
