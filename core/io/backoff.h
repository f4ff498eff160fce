/* Waiting for what the poller cannot report, by trying again after ever longer pauses. */
#pragma once

#include "core/io/fd.h"

#define PAUSE_FIRST (50 * CEDE_US)
#define PAUSE_MOST (10 * CEDE_MS)

/* Waits for the next pause; *pause starts at 0. Gives 0 to try again, -ETIMEDOUT, -ECANCELED, or -EBADF if cede_close
 * closes `fd`, which is -1 if nobody else has it. */
static inline int back_off(int fd, int64_t *pause, int64_t deadline)
{
    int64_t now = os_now();
    if (now >= deadline) return -ETIMEDOUT;
    *pause = min64(max64(2 * *pause, PAUSE_FIRST), PAUSE_MOST);
    int result = cede_poll(&(struct pollfd){.fd = fd}, 1, min64(now + *pause, deadline));
    return result >= 0 || result == -ETIMEDOUT ? 0 : result;
}

/* As fd_retry, and an attempt may also give -EBUSY, to be made again after a pause. */
static inline ssize_t fd_retry_with_pauses(int fd, int events, fd_attempt *attempt, void *context, int64_t deadline)
{
    for (int64_t pause = 0;;) {
        ssize_t result = fd_retry(fd, events, attempt, context, deadline);
        if (result != -EBUSY || (result = back_off(fd, &pause, deadline))) return result;
    }
}
