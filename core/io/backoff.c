#include "core/io/backoff.h"

#include "core/base/deadline.h"
#include "platform/file.h"

#define PAUSE_FIRST (50 * CEDE_US)
#define PAUSE_MAX (10 * CEDE_MS)

enum { TURNS = 1024 };

int back_off(int fd, int64_t *pause, int64_t deadline)
{
    int64_t now = os_now();
    if (deadline_has_passed_at(deadline, now)) return -ETIMEDOUT;
    *pause = min64(max64(2 * *pause, PAUSE_FIRST), PAUSE_MAX);
    int result = cede_poll(&(struct pollfd){.fd = fd}, 1, min64(now + *pause, deadline));
    return result >= 0 || result == -ETIMEDOUT ? 0 : result;
}

ssize_t fd_attempt_if_ready(int fd, int events, fd_attempt *call, void *context)
{
    static atomic_bool turns[TURNS][2];
    atomic_bool *turn = &turns[fd % TURNS][events == POLLOUT];
    if (atomic_exchange(turn, true)) return FD_TRY_LATER;
    ssize_t result = os_poll_now(&(struct pollfd){.fd = fd, .events = (short)events}, 1);
    if (result > 0) {
        cede_blocking_begin();
        result = call(fd, context);
        cede_blocking_end();
    } else if (result == 0) {
        result = -EAGAIN;
    }
    store_release(*turn, false);
    return result;
}
