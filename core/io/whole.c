#include "core/io/whole.h"

#include "core/io/write_lock.h"

/* The kernel reports an error such as a reset once, so one that cut a call short is kept for the next. */
static ssize_t cut_short(int fd, bool writing, size_t done, ssize_t error)
{
    if (!done) return error;
    struct file_facts facts;
    if (error && error != -EBADF && !wait_was_cut_short((int)error) && !os_file_facts(fd, &facts) &&
        !facts.is_storage) {
        store_relaxed(fd_record(fd)->kept_for, facts.identity);
        store_release(fd_record(fd)->kept_error[writing ? FD_WRITING : FD_READING], (short)error);
    }
    return (ssize_t)done;
}

int transfer_pending_error(int fd, bool writing)
{
    if (fd < 0) return -EBADF;
    struct fd_record *record = fd_record(fd);
    if (!record) return -ENOMEM;
    atomic_short *kept = &record->kept_error[writing ? FD_WRITING : FD_READING];
    if (LIKELY(!load_relaxed(*kept))) return 0;
    int error = atomic_exchange(kept, 0);
    struct file_facts facts;
    return !os_file_facts(fd, &facts) && facts.identity == load_relaxed(record->kept_for) ? error : 0;
}

static ssize_t take_steps(struct fd_ref ref, struct transfer rest, transfer_step *step, void *context, int64_t deadline)
{
    ssize_t result = transfer_pending_error(ref.fd, rest.writing);
    if (result) return result;
    struct transfer part = rest;
    struct iovec begun;
    for (size_t done = 0, offset = 0;;) {
        result = step(ref, &part, context, deadline);
        if (result < 0) return cut_short(ref.fd, rest.writing, done, result);
        done += (size_t)result;
        offset += (size_t)result;
        for (; rest.count && offset >= rest.buffers->iov_len; rest.count--) offset -= rest.buffers++->iov_len;
        if (LIKELY(!rest.count)) return (ssize_t)done;
        if (!result) return cut_short(ref.fd, rest.writing, done, rest.writing ? -EIO : 0);

        if (rest.writing) store_relaxed(fd_record(ref.fd)->write_is_long, true);
        begun = (struct iovec){(char *)rest.buffers->iov_base + offset, rest.buffers->iov_len - offset};
        part = offset ? (struct transfer){rest.writing, &begun, 1} : rest;
    }
}

ssize_t transfer_whole(struct fd_ref ref, struct transfer all, transfer_step *step, void *context, int64_t deadline)
{
    struct fd_record *record = all.writing && ref.fd >= 0 ? fd_record(ref.fd) : NULL;
    int is_locked = record ? write_lock_acquire(ref, record, deadline) : 0;
    if (is_locked < 0) return is_locked;
    ssize_t result = take_steps(ref, all, step, context, deadline);
    if (is_locked) write_lock_release(record);
    return result;
}
