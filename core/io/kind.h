/* Asking the kernel what kind of file an fd is. It takes system calls, so it is for slow paths. */
#pragma once

#include "platform/file.h"
#include "platform/net.h"

/* Whether it is a stream socket, a pipe or a terminal: one that may take a write in parts, and marks no boundaries. */
static inline bool fd_is_byte_stream(int fd)
{
    int type = os_socket_get(fd, SO_TYPE);
    if (type >= 0) return type == SOCK_STREAM;
    struct file_facts facts;
    return !os_file_facts(fd, &facts) && (facts.is_pipe || (facts.is_device && os_file_is_terminal(fd)));
}
