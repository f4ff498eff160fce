/* Making a system call on an fd, and waiting in the poller whenever it would block. All of this is called outside
 * the runtime, from a task or a plain thread. */
#pragma once

#include "core/base/base.h"

/* An fd as it was when a call began. Every step of the call goes through this one, so that after a cede_close none
 * reaches the number's next file. */
struct fd_ref {
    int fd;
    uint32_t generation;
};

struct fd_ref fd_ref(int fd);

/* Gives way if the task has been asked to, unless the call may not wait. Returns -ECANCELED or 0. */
int fd_yield_point(int64_t deadline);

/* What an attempt gives to be made again after a pause. It is beyond any errno value. */
enum { FD_TRY_LATER = -5000 };

/* One try at a call that does not block. Gives its result, -EAGAIN if it must wait for the fd, or another error. */
typedef ssize_t fd_attempt(int fd, void *context);

/* Tries until the result is not -EAGAIN, -EINTR or FD_TRY_LATER, waiting for `events` in between. Its own errors are
 * -ETIMEDOUT, -ECANCELED, -EBADF after cede_close, and those of the poller. It is a yield point. */
ssize_t fd_retry(struct fd_ref ref, int events, fd_attempt *attempt, void *context, int64_t deadline);

/* Call with each fd that cede has just made, before any other use. `is_tcp`: it is, or will be, a TCP connection. */
void fd_adopt(int fd, bool is_tcp);
