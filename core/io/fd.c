/* Calls that try, and wait in the poller until they can try again. */
#include "core/io/fd.h"

#include <stdlib.h>

#include "core/io/backoff.h"
#include "core/io/record.h"
#include "core/sync/chan.h"
#include "platform/file.h"

enum { WATCHES_ON_STACK = 4 };

int fd_yield_point(int64_t deadline)
{
    if (deadline > CEDE_NOWAIT) runtime_checkpoint();
    return is_canceled(task_current(), deadline) ? -ECANCELED : 0;
}

static ssize_t try_once(struct fd_watch *watch, fd_attempt *attempt, void *context, int64_t deadline)
{
    ssize_t result;
    do {
        if ((result = fd_yield_point(deadline)) || (result = fd_watch_begin_try(watch))) break;
        result = attempt(watch->fd, context);
        fd_watch_end_try(watch);
    } while (result == -EINTR);
    return result;
}

ssize_t fd_retry(struct fd_ref ref, int events, fd_attempt *attempt, void *context, int64_t deadline)
{
    struct fd_watch watch;
    int error = fd_watch_init(&watch, ref, events);
    watch.is_taker = true;
    int64_t pause = 0;
    for (bool trusting = true, has_waited = false; !error; has_waited = true) {
        ssize_t result = try_once(&watch, attempt, context, deadline);
        if (has_waited) fd_watch_pass_on(&watch);
        if (UNLIKELY(result == FD_TRY_LATER)) {
            error = back_off(ref.fd, &pause, deadline);
            continue;
        }
        if (result != -EAGAIN) return result;
        if (events == POLLOUT) store_relaxed(watch.record->write_is_long, true);
        error = fd_watch_wait(&watch, 1, &trusting, deadline);
    }
    return error;
}

/* How many fds are ready, or an error. */
static int poll_once(struct pollfd *fds, size_t n, struct fd_watch *watches, size_t count)
{
    size_t begun = 0;
    int result = 0;
    while (begun < count && !(result = fd_watch_begin_try(&watches[begun]))) begun++;
    if (!result) do
            result = os_poll_now(fds, n);
        while (result == -EINTR);
    while (begun) fd_watch_end_try(&watches[--begun]);
    return result;
}

static int poll_with(struct pollfd *fds, size_t n, struct fd_watch *watches, int64_t deadline)
{
    size_t count = 0;
    int result = 0;
    for (size_t i = 0; i < n && !result; i++)
        if (fds[i].fd >= 0) result = fd_watch_init(&watches[count++], fd_ref(fds[i].fd), (unsigned short)fds[i].events);
    for (size_t i = 0; i < count; i++) watches[i].takes_any_file = true;
    for (bool trusting = true; !result && !(result = fd_yield_point(deadline));) {
        result = poll_once(fds, n, watches, count);
        if (!result) result = fd_watch_wait(watches, count, &trusting, deadline);
    }
    return result;
}

int cede_poll(struct pollfd *fds, size_t n, int64_t deadline)
{
    STOP_POINT();
    if ((n && !fds) || n > INT32_MAX) return -EINVAL;
    struct fd_watch on_stack[WATCHES_ON_STACK], *watches = on_stack;
    if (n > WATCHES_ON_STACK) KEEPING_ERRNO(watches = malloc(n * sizeof *watches));
    if (!watches) return -ENOMEM;
    int result = poll_with(fds, n, watches, deadline);
    if (watches != on_stack) KEEPING_ERRNO(free(watches));
    return result;
}

int cede_wait_fd(int fd, int events, int64_t deadline)
{
    STOP_POINT();
    if (fd < 0) return -EBADF;
    if (events < 0 || events > INT16_MAX) return -EINVAL;
    struct pollfd polled = {.fd = fd, .events = (short)events};
    int result = cede_poll(&polled, 1, deadline);
    return result < 0 ? result : polled.revents & POLLNVAL ? -EBADF : polled.revents;
}
