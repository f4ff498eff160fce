/* Waiting for what the poller cannot report, by trying again after ever longer pauses. */
#pragma once

#include "core/io/fd.h"

/* Waits for the next pause; *pause starts at 0. Gives 0 to try again, -ETIMEDOUT, -ECANCELED, or -EBADF if cede_close
 * closes `fd`, which is -1 if nobody else has it. */
int back_off(int fd, int64_t *pause, int64_t deadline);

/* Makes an attempt out of a call that would block if the fd were not ready for `events`, POLLIN or POLLOUT. Two who
 * saw the same readiness would both go ahead, and one would block; so they take turns, and the other gets
 * FD_TRY_LATER. A rival that does not come through this fd number can still get in between. */
ssize_t fd_attempt_if_ready(int fd, int events, fd_attempt *call, void *context);
