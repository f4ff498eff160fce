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
    uint64_t file_system;
    bool is_storage; /* a regular file, directory, block device or /dev/zero: always "ready", yet it may block */
    bool is_pipe;
    bool is_device; /* a character device */
};

int os_file_facts(int fd, struct file_facts *facts);

bool os_file_is_terminal(int fd);

/* As F_GETFL. */
int os_file_flags(int fd);

/* Whether a pipe is a FIFO. For one that is not, it seldom makes a system call. */
bool os_pipe_is_named(int fd, const struct file_facts *facts);

/* Whether a write of PIPE_BUF bytes would not wait, once poll has called the pipe ready. gVisor does so for one byte.
 */
bool os_pipe_has_room(int fd);

/* Reads from a pipe that is open only for reading, and never blocks, whatever its flags. */
ssize_t os_pipe_read_now(int fd, const struct transfer *transfer);

/* poll, without waiting. */
int os_poll_now(struct pollfd *fds, size_t count);

/* Creates or empties a file, for writing. It does not wait for a FIFO's reader. */
int os_file_create(const char *path);

/* Likewise, for appending. A file that another process has open from this call is not emptied. */
int os_file_create_shared(const char *path);
