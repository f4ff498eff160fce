/* The side's sockets: only the task waits. */
#include "tools/bench/side.h"

#include "workloads.h"

int side_accept(int listener)
{
    int fd = cede_accept(listener, CEDE_FOREVER);
    must(fd, "cede_accept");
    return fd;
}

bool side_read_full(int fd, void *buffer, size_t n)
{
    return cede_read_full(fd, buffer, n, CEDE_FOREVER) == (ssize_t)n;
}

bool side_write(int fd, const void *buffer, size_t n)
{
    return cede_write(fd, buffer, n, CEDE_FOREVER) == (ssize_t)n;
}
