/* Reading and writing any kind of fd. The rules of platform.h hold, and no write raises SIGPIPE. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

struct transfer {
    bool writing;
    const struct iovec *buffers;
    size_t count;
};

/* Never blocks, whatever the fd's flags. -EAGAIN if it would; -ENOTSOCK if the fd is no socket. */
ssize_t os_socket_transfer(int fd, const struct transfer *transfer);

/* Unless `may_block`: -EAGAIN if it would, or -EOPNOTSUPP if this kind of file cannot tell. */
ssize_t os_file_transfer(int fd, const struct transfer *transfer, bool may_block);

struct file_facts {
    uint64_t identity; /* the inode */
    bool is_storage;   /* a regular file, a directory or a block device: always "ready", and yet it may block */
    bool is_pipe;
};

int os_file_facts(int fd, struct file_facts *facts);

/* poll, without waiting. */
int os_poll_now(struct pollfd *fds, size_t count);

/* Creates or empties a file, for writing. It does not wait for a FIFO's reader. */
int os_file_create(const char *path);
