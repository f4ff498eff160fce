/* The side's sockets: the thread blocks. */
#include "tools/bench/side.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

int side_accept(int listener)
{
    int fd = accept(listener, NULL, NULL);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0) err(1, "accept");
    return fd;
}

bool side_read_full(int fd, void *buffer, size_t n)
{
    return recv(fd, buffer, n, MSG_WAITALL) == (ssize_t)n;
}

bool side_write(int fd, const void *buffer, size_t n)
{
    return send(fd, buffer, n, MSG_NOSIGNAL) == (ssize_t)n;
}
