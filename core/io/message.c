/* Sending and receiving messages and datagrams. */
#include "core/io/fd.h"
#include "core/io/record.h"
#include "core/io/resolve.h"
#include "core/io/whole.h"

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

/* For a queue that recvmsg never waits for. The result goes round fd_retry, since it may be -EAGAIN. */
struct single_receipt {
    struct receipt receipt;
    ssize_t result;
};

static ssize_t receive_once(int fd, void *context)
{
    struct single_receipt *single = context;
    single->result = try_to_receive(fd, &single->receipt);
    return 0;
}

/* A stream's bytes for MSG_WAITALL. Each try starts from the message as the caller gave it. */
struct gathering {
    struct msghdr given, *message;
    int flags;
    bool has_ended;
};

static void report_receipt(struct msghdr *message, const struct msghdr *received)
{
    message->msg_namelen = received->msg_namelen;
    message->msg_controllen = received->msg_controllen;
    message->msg_flags = received->msg_flags;
}

static ssize_t gather_some(struct fd_ref ref, const struct transfer *part, void *context, int64_t deadline)
{
    struct gathering *gathering = context;
    if (gathering->has_ended) return 0;
    struct msghdr message = gathering->given;
    message.msg_iov = (struct iovec *)part->buffers;
    message.msg_iovlen = part->count;
    ssize_t result = fd_retry(ref, POLLIN, try_to_receive, &(struct receipt){&message, gathering->flags}, deadline);
    if (result < 0) return result;
    report_receipt(gathering->message, &message);
    /* Ancillary data belongs to the bytes that it came with, and the next step would overwrite it. */
    gathering->has_ended = message.msg_controllen || (message.msg_flags & MSG_CTRUNC);
    return result;
}

static ssize_t try_to_peek_at_all(int fd, void *context)
{
    struct gathering *gathering = context;
    /* Asked first, since the last bytes may come together with the end. */
    bool no_more_will_come = os_poll_now(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1) > 0;
    struct msghdr message = gathering->given;
    ssize_t result = try_to_receive(fd, &(struct receipt){&message, gathering->flags});
    if (result < 0) return result;
    size_t room = 0;
    for (size_t i = 0; i < message.msg_iovlen; i++) room += message.msg_iov[i].iov_len;
    if ((size_t)result < room && !no_more_will_come) return -EAGAIN;
    report_receipt(gathering->message, &message);
    return result;
}

/* recvmsg ignores MSG_WAITALL for datagrams, and for a peek at a Unix socket. */
static bool waits_for_all(int fd, int flags)
{
    if (LIKELY(!(flags & MSG_WAITALL)) || os_socket_get(fd, SO_TYPE) != SOCK_STREAM) return false;
    return !(flags & MSG_PEEK) || os_socket_get(fd, SO_DOMAIN) != AF_UNIX;
}

static ssize_t receive_all(struct fd_ref ref, struct msghdr *message, int flags, int64_t deadline)
{
    struct gathering gathering = {*message, message, flags, .has_ended = false};
    if (flags & MSG_PEEK) return fd_retry(ref, POLLIN, try_to_peek_at_all, &gathering, deadline);
    struct transfer all = {false, message->msg_iov, message->msg_iovlen};
    return transfer_whole(ref, all, gather_some, &gathering, deadline);
}

ssize_t cede_recvmsg(int fd, struct msghdr *message, int flags, int64_t deadline)
{
    STOP_POINT();
    if (!message) return -EINVAL;
    if (flags & MSG_DONTWAIT) deadline = CEDE_NOWAIT;
    struct fd_ref ref = fd_ref(fd);
    struct receipt receipt = {message, flags};
    if (flags & (MSG_ERRQUEUE | MSG_OOB)) {
        struct single_receipt single = {receipt, 0};
        ssize_t error = fd_retry(ref, POLLIN, receive_once, &single, deadline);
        return error ? error : single.result;
    }
    int error = transfer_pending_error(fd, false);
    if (error) return error;
    if (deadline > CEDE_NOWAIT && waits_for_all(fd, flags)) return receive_all(ref, message, flags, deadline);
    return fd_retry(ref, POLLIN, try_to_receive, &receipt, deadline);
}

struct arrival {
    struct iovec data;
    struct address sender;
};

static ssize_t try_to_receive_from(int fd, void *context)
{
    struct arrival *arrival = context;
    ssize_t result = os_socket_receive_from(fd, arrival->data.iov_base, arrival->data.iov_len, &arrival->sender);
    if (result >= 0) order_acquire(FD_ORDER_KEY);
    return result;
}

ssize_t cede_read_from(int fd, void *buf, size_t n, char from[CEDE_ADDRESS_MAX], int64_t deadline)
{
    STOP_POINT();
    struct fd_ref ref = fd_ref(fd);
    struct arrival arrival = {.data = {buf, n}};
    ssize_t length = (ssize_t)n < 0 ? -EINVAL : transfer_pending_error(fd, false);
    if (!length) length = fd_retry(ref, POLLIN, try_to_receive_from, &arrival, deadline);
    if (from) address_print(&arrival.sender, from); /* empty if the sender has no name, or nothing came */
    return length;
}

/* ---- Sending ---- */

struct dispatch {
    struct msghdr message;
    int flags;
    bool may_wait;
};

static ssize_t try_to_send(int fd, void *context)
{
    struct dispatch *dispatch = context;
    const struct msghdr *message = &dispatch->message;
    order_release(FD_ORDER_KEY);
    ssize_t result = os_socket_send(fd, message, dispatch->flags);
    if (result == -EINPROGRESS && dispatch->may_wait) { /* TCP Fast Open: the data must follow the handshake */
        dispatch->flags &= ~MSG_FASTOPEN;
        return -EAGAIN;
    }
    if (result != -EAGAIN || !message->msg_name || message->msg_namelen < sizeof(sa_family_t)) return result;
    /* The poller reports room in a Unix datagram socket only to those connected to it. */
    return ((const struct sockaddr *)message->msg_name)->sa_family == AF_UNIX ? FD_TRY_LATER : -EAGAIN;
}

static ssize_t send_some(struct fd_ref ref, const struct transfer *part, void *context, int64_t deadline)
{
    struct dispatch *dispatch = context;
    dispatch->message.msg_iov = (struct iovec *)part->buffers;
    dispatch->message.msg_iovlen = part->count;
    ssize_t result = fd_retry(ref, POLLOUT, try_to_send, dispatch, deadline);
    /* The address and the ancillary data go with the first bytes only. */
    dispatch->message = (struct msghdr){0};
    dispatch->flags &= ~MSG_FASTOPEN;
    return result;
}

static ssize_t send_message(struct fd_ref ref, const struct msghdr *message, int flags, int64_t deadline)
{
    struct transfer all = {true, message->msg_iov, message->msg_iovlen};
    return transfer_whole(ref, all, send_some, &(struct dispatch){*message, flags, deadline > CEDE_NOWAIT}, deadline);
}

ssize_t cede_sendmsg(int fd, const struct msghdr *message, int flags, int64_t deadline)
{
    STOP_POINT();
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

/* Whether the text is one IP address as it stands, which a socket with this reach can send to. */
static bool is_plain_ip(const char *text, int family, struct target *target)
{
    return family != AF_UNIX && !target_parse(text, family, target) && target->kind == TARGET_EXACT &&
           !target->zone[0] && !address_is_v6_wildcard(&target->address);
}

/* The record's `reach` is one more than what family_in_reach last gave. That is trusted only for a plain address, which
 * the kernel refuses if it does not suit the socket. */
ssize_t cede_write_to(int fd, const void *buf, size_t n, const char *to, int64_t deadline)
{
    STOP_POINT();
    struct datagram datagram = {fd_ref(fd), {(void *)buf, n}};
    struct fd_record *record = fd < 0 ? NULL : fd_record(fd);
    int remembered = record ? load_relaxed(record->reach) - 1 : -1;
    struct target target;
    bool trusts = remembered >= 0 && is_plain_ip(to, remembered, &target);
    ssize_t result = trusts ? send_to(&target.address, &datagram, deadline) : -1;
    if (result >= 0 || result == -EBADF) return result;
    int family = family_in_reach(fd);
    if (family < 0) return family;
    if (trusts && family == remembered) return result;
    if (record) store_relaxed(record->reach, (unsigned char)(family + 1));
    return resolve_and_use(to, family, TO_SEND, send_to, &datagram, deadline);
}
