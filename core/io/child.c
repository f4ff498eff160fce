/* Waiting for a child process. Only the reaping changes anything, and a call that has reaped returns 0; so a deadline
 * or a cancellation loses no status. */
#include "platform/child.h"

#include "core/base/deadline.h"
#include "core/io/backoff.h"
#include "core/sched/enter.h"

struct child {
    pid_t pid;
    int status;
};

static ssize_t reap(int pidfd, void *context)
{
    (void)pidfd;
    struct child *child = context;
    return os_child_reap(child->pid, &child->status);
}

static int reap_after_pauses(struct child *child, int64_t deadline)
{
    int result = -EAGAIN;
    for (int64_t pause = 0; result == -EAGAIN && !(result = back_off(-1, &pause, deadline));)
        result = (int)reap(-1, child);
    return result;
}

static int reap_when_ended(struct child *child, int64_t deadline)
{
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    int pidfd = os_child_open(child->pid);
    if (pidfd < 0) return reap_after_pauses(child, deadline); /* refused, or at the limit of fds */
    fd_adopt(pidfd, false);
    int result = (int)fd_retry(fd_ref(pidfd), POLLIN, reap, child, deadline);
    cede_close(pidfd);
    return result;
}

int cede_wait_child(pid_t pid, int *status, int64_t deadline)
{
    STOP_POINT();
    if (pid <= 0) return -EINVAL;
    struct child child = {.pid = pid};
    int result = fd_yield_point(deadline);
    if (!result) result = (int)reap(-1, &child);
    if (result == -EAGAIN) result = reap_when_ended(&child, deadline);
    if (!result && status) *status = child.status;
    return result;
}
