#include "platform/net.h"

#include <limits.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>

#include "platform/linux/syscall.h"

enum { NEW_SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

int os_socket_open(int family, int type)
{
    return (int)SYSCALL(SYS_socket, family, type | NEW_SOCKET_FLAGS, 0);
}

int os_socket_set(int fd, int level, int option, int value)
{
    return (int)SYSCALL(SYS_setsockopt, fd, level, option, &value, sizeof value);
}

int os_socket_bind(int fd, const struct address *address)
{
    return (int)SYSCALL(SYS_bind, fd, &address->any, address->length);
}

int os_socket_listen(int fd)
{
    return (int)SYSCALL(SYS_listen, fd, INT_MAX); /* the kernel lowers it to net.core.somaxconn */
}

int os_socket_connect(int fd, const struct address *address)
{
    int error = (int)SYSCALL(SYS_connect, fd, &address->any, address->length);
    if (error == -EISCONN) return 0;
    return error == -EALREADY ? -EINPROGRESS : error;
}

static int call_for_address(long number, int fd, struct address *address, int flags)
{
    *address = (struct address){.length = sizeof address->room};
    return (int)SYSCALL(number, fd, &address->any, &address->length, flags);
}

int os_socket_accept(int fd, struct address *peer)
{
    return call_for_address(SYS_accept4, fd, peer, NEW_SOCKET_FLAGS);
}

int os_socket_local_address(int fd, struct address *address)
{
    return call_for_address(SYS_getsockname, fd, address, 0);
}

int os_socket_peer_address(int fd, struct address *address)
{
    return call_for_address(SYS_getpeername, fd, address, 0);
}

int os_socket_get(int fd, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    int error = (int)SYSCALL(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size);
    return error ? error : value;
}

ssize_t os_socket_receive(int fd, struct msghdr *message, int flags)
{
    return SYSCALL(SYS_recvmsg, fd, message, flags | MSG_DONTWAIT);
}

ssize_t os_socket_send(int fd, const struct msghdr *message, int flags)
{
    flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
    bool has_odd_name =
        message->msg_name && (!message->msg_namelen || message->msg_namelen > sizeof(struct sockaddr_storage));
    if (message->msg_iovlen != 1 || message->msg_controllen || has_odd_name)
        return SYSCALL(SYS_sendmsg, fd, message, flags);
    /* The kernel has less to copy. */
    const struct iovec *data = message->msg_iov;
    return SYSCALL(SYS_sendto, fd, data->iov_base, data->iov_len, flags, message->msg_name, message->msg_namelen);
}

ssize_t os_socket_receive_from(int fd, void *buffer, size_t size, struct address *sender)
{
    socklen_t length = sizeof sender->room;
    ssize_t result = SYSCALL(SYS_recvfrom, fd, buffer, size, MSG_DONTWAIT, &sender->room, &length);
    if (result >= 0) sender->length = length;
    return result;
}

int os_interface_index(const char *name)
{
    struct ifreq request = {0};
    memcpy(request.ifr_name, name, strlen(name) + 1);
    int fd = os_socket_open(AF_UNIX, SOCK_DGRAM);
    if (fd < 0) return fd;
    int error = (int)SYSCALL(SYS_ioctl, fd, SIOCGIFINDEX, &request);
    os_close(fd);
    return error ? error : request.ifr_ifindex;
}
