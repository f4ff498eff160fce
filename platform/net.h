/* Sockets. The rules at the top of platform.h hold here too. Each socket made is non-blocking and close-on-exec. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    socklen_t length;
    union {
        struct sockaddr_storage room;
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
};

int os_socket_open(int family, int type);
int os_socket_set(int fd, int level, int option, int value);
int os_socket_bind(int fd, const struct address *address);

/* With the largest backlog that the system allows. */
int os_socket_listen(int fd);

/* Starts to connect; made again, it says how that went: 0, -EINPROGRESS while it goes on, or why it failed. */
int os_socket_connect(int fd, const struct address *address);

/* Blocks if the listener is a blocking one. */
int os_socket_accept(int fd, struct address *peer);

/* A socket-level option that is never negative, such as SO_TYPE. */
int os_socket_get(int fd, int option);

int os_socket_local_address(int fd, struct address *address);
int os_socket_peer_address(int fd, struct address *address);

/* None blocks, whatever the socket's flags, or raises SIGPIPE. */
ssize_t os_socket_receive(int fd, struct msghdr *message, int flags);
ssize_t os_socket_receive_from(int fd, void *buffer, size_t size, struct address *sender);
ssize_t os_socket_send(int fd, const struct msghdr *message, int flags);

/* The number of the network interface with this name, which is shorter than IF_NAMESIZE; -ENODEV if there is none. */
int os_interface_index(const char *name);
