/* Reading and writing any kind of fd without changing its flags, and without blocking the thread where the kind
 * allows that. A plain close leaves stale whatever is remembered of the kind, so no result may depend on it. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/io/backoff.h"
#include "core/io/kind.h"
#include "core/io/record.h"
#include "core/io/whole.h"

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

/* Moves nothing, but fails if the fd cannot be used in this direction. */
static ssize_t transfer_nothing(int fd, bool writing)
{
    return transfer_plainly(fd, &(struct transfer){writing, &(struct iovec){0}, 1});
}

/* How many of the first buffers come to at most this many bytes. */
static size_t buffers_within(const struct transfer *transfer, size_t room)
{
    size_t count = 0;
    while (count < transfer->count && transfer->buffers[count].iov_len <= room)
        room -= transfer->buffers[count++].iov_len;
    return count;
}

static ssize_t write_to_ready_pipe(int fd, void *transfer)
{
    return os_pipe_has_room(fd) ? transfer_plainly(fd, transfer) : FD_TRY_LATER;
}

/* "Ready" promises room for only so much: in a pipe for an atomic write, and in a terminal for less. Any other file may
 * take each write as a message, which must not be cut. */
static ssize_t write_if_ready(int fd, struct transfer *transfer, const struct file_facts *facts)
{
    fd_attempt *call = facts->is_pipe ? write_to_ready_pipe : transfer_plainly;
    if (facts->is_pipe && buffers_within(transfer, PIPE_BUF) == transfer->count)
        return fd_attempt_if_ready(fd, POLLOUT, call, transfer);
    int flags = os_file_flags(fd);
    if (flags < 0) return flags;
    if (flags & O_NONBLOCK) return transfer_blocking(fd, transfer);
    size_t most = facts->is_pipe ? PIPE_BUF : facts->is_device && os_file_is_terminal(fd) ? _POSIX_PIPE_BUF : SIZE_MAX;
    struct transfer part = {true, transfer->buffers, buffers_within(transfer, most)};
    struct iovec piece = {part.buffers->iov_base, most};
    if (!part.count) part = (struct transfer){true, &piece, 1};
    return fd_attempt_if_ready(fd, POLLOUT, call, &part);
}

static ssize_t read_if_ready(int fd, struct transfer *transfer, const struct file_facts *facts)
{
    ssize_t result = fd_attempt_if_ready(fd, POLLIN, transfer_plainly, transfer);
    if (result != -EAGAIN || !facts->is_pipe || !os_pipe_is_named(fd, facts)) return result;
    /* A FIFO that no writer has opened yet is at its end, but poll does not say so. */
    int flags = os_file_flags(fd);
    if (flags < 0 || (flags & O_ACCMODE) != O_RDONLY) return -EAGAIN;
    result = flags & O_NONBLOCK ? transfer_plainly(fd, transfer) : os_pipe_read_now(fd, transfer);
    return result < 0 ? -EAGAIN : result;
}

/* For a file that one call cannot ask not to block: a terminal, a FIFO, and on older kernels a pipe or a device. */
static ssize_t transfer_if_ready(int fd, struct transfer *transfer, const struct file_facts *facts)
{
    ssize_t result = (transfer->writing ? write_if_ready : read_if_ready)(fd, transfer, facts);
    if (result != -EAGAIN) return result;
    /* An fd that cannot be used in this direction never becomes ready. */
    result = transfer_nothing(fd, transfer->writing);
    return result == -EBADF || result == -EINVAL ? result : -EAGAIN;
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
    return transfer_if_ready(fd, transfer, &facts);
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

/* The call that suits a pipe blocks on no other file, and moves the right bytes if it moves any. It is inlined
 * because each return that follows a system call is mispredicted. */
ALWAYS_INLINE ssize_t attempt_transfer(int fd, void *context)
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
    return fd_retry(ref, writing ? POLLOUT : POLLIN, writing ? attempt_transfer : attempt_read, operation, deadline);
}

static ssize_t transfer_some(struct fd_ref ref, const struct transfer *part, void *unused, int64_t deadline)
{
    (void)unused;
    struct transfer transfer = {part->writing, part->buffers, (size_t)min64((int64_t)part->count, IOV_MAX)};
    if (transfer.writing) order_release(FD_ORDER_KEY);
    /* Only a socket's own call sends an empty datagram. */
    struct operation operation = {transfer, fd_record(ref.fd),
                                  .uses_hints = deadline > CEDE_NOWAIT && transfer.buffers->iov_len};
    ssize_t result = run_operation(ref, &operation, deadline);
    /* The poller may be behind, or the file be another, even one that cannot be polled. */
    if (operation.rests_on_hint && (result == -ETIMEDOUT || result == -EPERM)) {
        operation.uses_hints = false;
        result = run_operation(ref, &operation, deadline);
    }
    if (!transfer.writing && result >= 0) order_acquire(FD_ORDER_KEY);
    return result;
}

static ssize_t attempt_empty_read(int fd, void *unused)
{
    (void)unused;
    return transfer_nothing(fd, false);
}

ssize_t cede_read(int fd, void *buf, size_t n, int64_t deadline)
{
    STOP_POINT();
    struct fd_ref ref = fd_ref(fd);
    if (n > SSIZE_MAX) return -EINVAL;
    if (!n) return fd_retry(ref, POLLIN, attempt_empty_read, NULL, deadline);
    int error = transfer_pending_error(fd, false);
    return error ? error : transfer_some(ref, &(struct transfer){false, &(struct iovec){buf, n}, 1}, NULL, deadline);
}

ssize_t cede_read_full(int fd, void *buf, size_t n, int64_t deadline)
{
    STOP_POINT();
    if (!n || n > SSIZE_MAX) return cede_read(fd, buf, n, deadline);
    return transfer_whole(fd_ref(fd), (struct transfer){false, &(struct iovec){buf, n}, 1}, transfer_some, NULL,
                          deadline);
}

static ssize_t write_whole(struct fd_ref ref, const struct iovec *buffers, size_t count, int64_t deadline)
{
    return transfer_whole(ref, (struct transfer){true, buffers, count}, transfer_some, NULL, deadline);
}

/* For more buffers than a system call takes, where they must go in one. */
static ssize_t write_joined(struct fd_ref ref, const struct iovec *buffers, size_t total, int64_t deadline)
{
    char *joined;
    KEEPING_ERRNO(joined = malloc(total));
    if (!joined) return -ENOMEM;
    for (size_t done = 0; done < total; done += buffers++->iov_len)
        if (buffers->iov_len) memcpy(joined + done, buffers->iov_base, buffers->iov_len);
    ssize_t result = write_whole(ref, &(struct iovec){joined, total}, 1, deadline);
    KEEPING_ERRNO(free(joined));
    return result;
}

static bool must_go_in_one_call(int fd, size_t total)
{
    struct file_facts facts;
    return total <= PIPE_BUF || (!os_file_facts(fd, &facts) && !facts.is_storage && !fd_is_byte_stream(fd));
}

ssize_t cede_writev(int fd, const struct iovec *buffers, size_t count, int64_t deadline)
{
    STOP_POINT();
    if (count && !buffers) return -EINVAL;
    struct fd_ref ref = fd_ref(fd);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, buffers[i].iov_len, &total) || total > SSIZE_MAX) return -EINVAL;
    if (!total) return write_whole(ref, &(struct iovec){0}, 1, deadline); /* an empty datagram */
    for (; count > 1 && !buffers->iov_len; count--) buffers++;
    if (count > IOV_MAX && must_go_in_one_call(fd, total)) return write_joined(ref, buffers, total, deadline);
    return write_whole(ref, buffers, count, deadline);
}

ssize_t cede_write(int fd, const void *buf, size_t n, int64_t deadline)
{
    STOP_POINT();
    return cede_writev(fd, &(struct iovec){(void *)buf, n}, 1, deadline);
}
