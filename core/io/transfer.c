/* Reading and writing any kind of fd without changing its flags, and without blocking the thread where the kind
 * allows that. A plain close leaves stale whatever is remembered of the kind, so no result may depend on it. */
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

/* Finds out what kind of file it is. */
static ssize_t transfer_afresh(int fd, struct transfer *transfer, struct fd_record *record)
{
    if (load_relaxed(record->is_pipe)) store_relaxed(record->is_pipe, false);
    ssize_t result = os_socket_transfer(fd, transfer);
    if (LIKELY(result != -ENOTSOCK)) return result;
    struct file_facts facts;
    os_file_facts(fd, &facts);
    if (facts.is_storage) return transfer_blocking(fd, transfer);
    result = os_file_transfer(fd, transfer, false);
    if (result != -EOPNOTSUPP) {
        store_relaxed(record->is_pipe, facts.is_pipe);
        return result;
    }
    result = transfer_if_ready(fd, transfer, facts.is_pipe);
    /* An fd that is not open in this direction never becomes ready, but refuses an empty transfer. */
    struct transfer nothing = {transfer->writing, &(struct iovec){0}, 1};
    return result == -EAGAIN && transfer_plainly(fd, &nothing) == -EBADF ? -EBADF : result;
}

/* One transfer, through all its tries. */
struct operation {
    struct transfer transfer;
    struct fd_record *record;
    bool uses_hints;
    bool rests_on_hint; /* the last try's -EAGAIN does */
    bool is_retry;
    unsigned skipped_at; /* 0 unless the last try was skipped */
};

/* The call that suits a pipe blocks on no other file, and moves the right bytes if it moves any. */
static ssize_t attempt_transfer(int fd, void *context)
{
    struct operation *operation = context;
    if (operation->uses_hints && load_relaxed(operation->record->is_pipe)) {
        ssize_t result = os_file_transfer(fd, &operation->transfer, false);
        operation->rests_on_hint = result == -EAGAIN;
        /* A socket reports an error only once, so the others stand. */
        if (result != -EOPNOTSUPP && result != -EINVAL) return result;
    }
    operation->rests_on_hint = false;
    return transfer_afresh(fd, &operation->transfer, operation->record);
}

/* After a short read from TCP there is nothing more until the next edge, so the try that would say so is skipped: a
 * third of a request's system calls. The wait that follows ends by itself in a moment, in case the hints are stale. */
static ssize_t attempt_read(int fd, void *context)
{
    struct operation *operation = context;
    struct fd_record *record = operation->record;
    unsigned edges = load_acquire(record->edges[FD_READING]) + 1;
    bool skips = operation->uses_hints && !operation->is_retry && edges && load_relaxed(record->drained_at) == edges &&
                 fd_record_is_trusted(record, POLLIN) && load_relaxed(record->is_tcp);
    operation->is_retry = true;
    if (skips) {
        operation->rests_on_hint = true;
        operation->skipped_at = edges;
        return -EAGAIN;
    }
    ssize_t result = attempt_transfer(fd, operation);
    if (operation->skipped_at == edges && result != -EAGAIN) store_relaxed(record->is_tcp, false);
    operation->skipped_at = 0;
    store_relaxed(record->drained_at, result > 0 && (size_t)result < operation->transfer.buffers->iov_len ? edges : 0);
    return result;
}

static ssize_t run_operation(struct fd_ref ref, struct operation *operation, int64_t deadline)
{
    bool writing = operation->transfer.writing;
    return fd_retry_with_pauses(ref, writing ? POLLOUT : POLLIN, writing ? attempt_transfer : attempt_read, operation,
                                deadline);
}

/* The kernel reports an error such as a reset once, so one that cut a call short is kept for the next. */
static ssize_t cut_short(int fd, enum direction direction, size_t done, ssize_t error)
{
    if (!done) return error;
    struct file_facts facts;
    if (error && error != -EBADF && !wait_was_cut_short((int)error) && !os_file_facts(fd, &facts) &&
        !facts.is_storage) {
        store_relaxed(fd_record(fd)->kept_for, facts.identity);
        store_release(fd_record(fd)->kept_error[direction], (int)error);
    }
    return (ssize_t)done;
}

static int take_kept_error(int fd, struct fd_record *record, enum direction direction)
{
    if (LIKELY(!load_relaxed(record->kept_error[direction]))) return 0;
    int error = atomic_exchange(&record->kept_error[direction], 0);
    struct file_facts facts;
    return !os_file_facts(fd, &facts) && facts.identity == load_relaxed(record->kept_for) ? error : 0;
}

static ssize_t transfer_some(struct fd_ref ref, struct transfer transfer, int64_t deadline)
{
    int fd = ref.fd;
    if (fd < 0) return -EBADF;
    struct fd_record *record = fd_record(fd);
    if (!record) return -ENOMEM;
    ssize_t result = take_kept_error(fd, record, transfer.writing ? FD_WRITING : FD_READING);
    if (result) return result;
    if (transfer.writing) order_release(FD_ORDER_KEY);
    /* Only a socket's own call sends an empty datagram. */
    struct operation operation = {transfer, record, .uses_hints = deadline > CEDE_NOWAIT && transfer.buffers->iov_len};
    result = run_operation(ref, &operation, deadline);
    /* The poller may be behind, or the file be another, even one that cannot be polled. */
    if (operation.rests_on_hint && (result == -ETIMEDOUT || result == -EPERM)) {
        operation.uses_hints = false;
        result = run_operation(ref, &operation, deadline);
    }
    if (!transfer.writing && result >= 0) order_acquire(FD_ORDER_KEY);
    return result;
}

static ssize_t read_some(struct fd_ref ref, void *buf, size_t n, int64_t deadline)
{
    if (n > SSIZE_MAX) return -EINVAL;
    if (!n) return ref.fd < 0 ? -EBADF : 0;
    return transfer_some(ref, (struct transfer){false, &(struct iovec){buf, n}, 1}, deadline);
}

ssize_t cede_read(int fd, void *buf, size_t n, int64_t deadline)
{
    return read_some(fd_ref(fd), buf, n, deadline);
}

ssize_t cede_read_full(int fd, void *buf, size_t n, int64_t deadline)
{
    struct fd_ref ref = fd_ref(fd);
    size_t done = 0;
    do {
        ssize_t result = read_some(ref, (char *)buf + done, n - done, deadline);
        if (result <= 0) return cut_short(fd, FD_READING, done, result);
        done += (size_t)result;
    } while (done < n);
    return (ssize_t)n;
}

ssize_t cede_writev(int fd, const struct iovec *buffers, size_t count, int64_t deadline)
{
    if (count && !buffers) return -EINVAL;
    struct fd_ref ref = fd_ref(fd);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, buffers[i].iov_len, &total) || total > SSIZE_MAX) return -EINVAL;
    if (!total)
        return transfer_some(ref, (struct transfer){true, &(struct iovec){0}, 1}, deadline); /* an empty datagram */

    for (size_t done = 0, offset = 0; done < total;) {
        for (; count > 1 && offset >= buffers->iov_len; count--) offset -= buffers++->iov_len;
        struct iovec rest = {(char *)buffers->iov_base + offset, buffers->iov_len - offset};
        struct transfer transfer = {true, offset ? &rest : buffers,
                                    offset ? 1 : (size_t)min64((int64_t)count, IOV_MAX)};
        ssize_t result = transfer_some(ref, transfer, deadline);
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
