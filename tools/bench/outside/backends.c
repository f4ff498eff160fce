/* The gateway's five backends, which echo. It prints their addresses on one line, and ends when the pipe that it
 * printed to is closed. It uses neither runtime. */
#include <stdio.h>
#include <unistd.h>

#include "loopback.h"

enum { BACKENDS = 5, EVENTS = 64 };

/* In a key, above the fd. */
#define LISTENER (UINT64_C(1) << 32)

static void open_backend(int poller)
{
    struct sockaddr_in address = loopback_address(0);
    int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(bind(fd, (struct sockaddr *)&address, sizeof address), "bind");
    checked(listen(fd, SOMAXCONN), "listen");
    checked(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), "getsockname");
    watch(poller, fd, EPOLLIN, LISTENER | (uint64_t)fd);
    printf("127.0.0.1:%d ", ntohs(address.sin_port));
}

static void echo(int fd)
{
    char data[256];
    ssize_t size = recv(fd, data, sizeof data, 0);
    if (size <= 0 || send(fd, data, (size_t)size, MSG_NOSIGNAL) != size) close(fd);
}

int main(void)
{
    int poller = checked(epoll_create1(0), "epoll_create1");
    watch(poller, STDOUT_FILENO, 0, STDOUT_FILENO);
    for (int i = 0; i < BACKENDS; i++) open_backend(poller);
    if (puts("") < 0 || fflush(stdout) != 0) err(1, "stdout");
    for (struct epoll_event events[EVENTS];;) {
        int count = epoll_wait(poller, events, EVENTS, -1);
        for (int i = 0; i < count; i++) {
            int fd = (int)(events[i].data.u64 & ~LISTENER);
            if (fd == STDOUT_FILENO) return 0;
            if (events[i].data.u64 & LISTENER) {
                int connection = checked(accept(fd, NULL, NULL), "accept");
                watch(poller, connection, EPOLLIN, (uint64_t)connection);
            } else {
                echo(fd);
            }
        }
    }
}
