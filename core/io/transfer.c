/* Reading and writing any kind of fd without changing its flags, and without blocking the thread where the kind
 * allows that. Nothing that decides how is cached, since a plain close would leave it stale. */
#include <limits.h>

#include "core/io/backoff.h"
#include "core/io/record.h"
#include "platform/file.h"

static ssize_t transfer_plainly(int fd, void *transfer)
{
    return os_file_transfer(fd, transfer, true);
}

static ssize_t transfer_blocking(int fd, struct transfer *transfer)
{
    cede_blocking_begin();
    ssize_t result = transfer_plainly(fd, transfer);
    cede_blocking_end();
    return result;
}

/* For terminals, FIFOs, and pipes on older kernels. */
static ssize_t transfer_if_ready(int fd, struct transfer *transfer, bool is_pipe)
{
    if (!transfer->writing) return fd_attempt_if_ready(fd, POLLIN, transfer_plainly, transfer);
    /* "Ready" promises room for only so much: in a pipe for an atomic write, and in a terminal for less. */
    int64_t most = is_pipe ? PIPE_BUF : _POSIX_PIPE_BUF;
    struct iovec piece = {transfer->buffers->iov_base, (size_t)min64((int64_t)transfer->buffers->iov_len, most)};
    return fd_attempt_if_ready(fd, POLLOUT, transfer_plainly, &(struct transfer){true, &piece, 1});
}

static ssize_t attempt_transfer(int fd, void *transfer)
{
    ssize_t result = os_socket_transfer(fd, transfer);
    if (LIKELY(result != -ENOTSOCK)) return result;
    struct file_facts facts;
    os_file_facts(fd, &facts);
    if (facts.is_storage) return transfer_blocking(fd, transfer);
    result = os_file_transfer(fd, transfer, false);
    if (result != -EOPNOTSUPP) return result;
    result = transfer_if_ready(fd, transfer, facts.is_pipe);
    /* An fd that is not open in this direction never becomes ready, but refuses an empty transfer. */
    struct transfer nothing = {((struct transfer *)transfer)->writing, &(struct iovec){0}, 1};
    return result == -EAGAIN && transfer_plainly(fd, &nothing) == -EBADF ? -EBADF : result;
}

struct reading {
    struct transfer transfer;
    struct fd_record *record;
    bool may_skip, skipped;
    unsigned skipped_at;
};

/* After a short read from TCP there is nothing more until the next edge, so the try that would say so is skipped: a
 * third of a request's system calls. The wait that follows ends by itself in a moment, in case the hints are stale. */
static ssize_t attempt_read(int fd, void *context)
{
    struct reading *reading = context;
    struct fd_record *record = reading->record;
    unsigned edges = LOAD_ACQUIRE(record->edges[FD_READING]) + 1;
    bool skips = reading->may_skip && PEEK(record->drained_at) == edges && fd_record_is_trusted(record, POLLIN) &&
                 PEEK(record->is_tcp);
    reading->may_skip = false;
    if (skips) {
        reading->skipped = true;
        reading->skipped_at = edges;
        return -EAGAIN;
    }
    ssize_t result = attempt_transfer(fd, &reading->transfer);
    if (reading->skipped && reading->skipped_at == edges && result != -EAGAIN) POKE(record->is_tcp, false);
    reading->skipped = false;
    POKE(record->drained_at, result > 0 && (size_t)result < reading->transfer.buffers->iov_len ? edges : 0);
    return result;
}

/* The kernel reports an error such as a reset once, so one that cut a call short is kept for the next. */
static ssize_t cut_short(int fd, enum direction direction, size_t done, ssize_t error)
{
    if (!done) return error;
    struct file_facts facts;
    if (error && error != -EBADF && !wait_was_cut_short((int)error) && !os_file_facts(fd, &facts) &&
        !facts.is_storage) {
        POKE(fd_record(fd)->kept_for, facts.identity);
        STORE_RELEASE(fd_record(fd)->kept_error[direction], (int)error);
    }
    return (ssize_t)done;
}

static int take_kept_error(int fd, struct fd_record *record, enum direction direction)
{
    if (LIKELY(!PEEK(record->kept_error[direction]))) return 0;
    int error = atomic_exchange(&record->kept_error[direction], 0);
    struct file_facts facts;
    return !os_file_facts(fd, &facts) && facts.identity == PEEK(record->kept_for) ? error : 0;
}

static ssize_t transfer_some(int fd, struct transfer transfer, int64_t deadline)
{
    if (fd < 0) return -EBADF;
    struct fd_record *record = fd_record(fd);
    if (!record) return -ENOMEM;
    ssize_t result = take_kept_error(fd, record, transfer.writing ? FD_WRITING : FD_READING);
    if (result) return result;
    if (transfer.writing) {
        order_release(FD_ORDER_KEY);
        return fd_retry_with_pauses(fd, POLLOUT, attempt_transfer, &transfer, deadline);
    }
    struct reading reading = {transfer, record, .may_skip = deadline > CEDE_NOWAIT};
    result = fd_retry_with_pauses(fd, POLLIN, attempt_read, &reading, deadline);
    /* The poller may only be behind: no read times out without a try. */
    if (result == -ETIMEDOUT && reading.skipped)
        result = fd_retry_with_pauses(fd, POLLIN, attempt_read, &reading, CEDE_NOWAIT);
    if (result >= 0) order_acquire(FD_ORDER_KEY);
    return result;
}

ssize_t cede_read(int fd, void *buf, size_t n, int64_t deadline)
{
    if (n > SSIZE_MAX) return -EINVAL;
    if (!n) return fd < 0 ? -EBADF : 0;
    return transfer_some(fd, (struct transfer){false, &(struct iovec){buf, n}, 1}, deadline);
}

ssize_t cede_read_full(int fd, void *buf, size_t n, int64_t deadline)
{
    size_t done = 0;
    do {
        ssize_t result = cede_read(fd, (char *)buf + done, n - done, deadline);
        if (result <= 0) return cut_short(fd, FD_READING, done, result);
        done += (size_t)result;
    } while (done < n);
    return (ssize_t)n;
}

ssize_t cede_writev(int fd, const struct iovec *buffers, size_t count, int64_t deadline)
{
    if (count && !buffers) return -EINVAL;
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, buffers[i].iov_len, &total) || total > SSIZE_MAX) return -EINVAL;
    if (!total)
        return transfer_some(fd, (struct transfer){true, &(struct iovec){0}, 1}, deadline); /* an empty datagram */

    for (size_t done = 0, offset = 0; done < total;) {
        for (; count > 1 && offset >= buffers->iov_len; count--) offset -= buffers++->iov_len;
        struct iovec rest = {(char *)buffers->iov_base + offset, buffers->iov_len - offset};
        struct transfer transfer = {true, offset ? &rest : buffers,
                                    offset ? 1 : (size_t)min64((int64_t)count, IOV_MAX)};
        ssize_t result = transfer_some(fd, transfer, deadline);
        if (result <= 0) return cut_short(fd, FD_WRITING, done, result ? result : -EIO);
        done += (size_t)result;
        offset += (size_t)result;
    }
    return (ssize_t)total;
}

ssize_t cede_write(int fd, const void *buf, size_t n, int64_t deadline)
{
    return cede_writev(fd, &(struct iovec){(void *)buf, n}, 1, deadline);
}
