/* stdio streams whose reads and writes are cede's.
 *
 * stdio has one buffer for both directions. To write, it gives back the input that it has not used by seeking, which a
 * socket cannot do. So a two-way stream on such an fd keeps a copy of its last read, and seeks within that. */
#include <fcntl.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "core/sched/enter.h"
#include "platform/file.h"
#include "platform/stdio_call.h"

enum { TABLE_BITS = 10 };

struct stream {
    FILE *file;
    LIST_ENTRY(stream) link;
    int fd;
    int64_t deadline;
    bool appends, keeps_input;
    atomic_bool is_writing;
    size_t kept, given; /* the bytes in `input`, and how many of them stdio has */
    char input[];
};

/* ---- Finding a FILE's stream ---- */

static struct bucket {
    struct lock lock;
    LIST_HEAD(, stream) streams;
} table[1 << TABLE_BITS];

static struct bucket *lock_bucket(const FILE *file)
{
    struct bucket *bucket = &table[hash_bits((uintptr_t)file, TABLE_BITS)];
    runtime_enter(false);
    lock_acquire(&bucket->lock, RANK_OBJECT);
    return bucket;
}

static void unlock_bucket(struct bucket *bucket)
{
    lock_release(&bucket->lock);
    runtime_leave(task_current());
}

int cede_stream_set_deadline(FILE *file, int64_t deadline)
{
    struct bucket *bucket = lock_bucket(file);
    struct stream *stream = LIST_FIRST(&bucket->streams);
    while (stream && stream->file != file) stream = LIST_NEXT(stream, link);
    if (stream) stream->deadline = deadline;
    unlock_bucket(bucket);
    return stream ? 0 : -EINVAL;
}

/* ---- What stdio calls ---- */

static int fail(int64_t error)
{
    *cede_errno_location() = (int)-error;
    return -1;
}

/* One cede_read or cede_write, made from the middle of a stdio call. */
static ssize_t transfer(struct stream *stream, bool writing, char *buffer, size_t size)
{
    struct _pthread_cleanup_buffer *cleanups = os_cleanups_take();
    bool keeps_thread = !os_stdio_call_can_move(cleanups, stream->file);
    if (keeps_thread) cede_lock_thread();
    ssize_t result = writing ? cede_write(stream->fd, buffer, size, stream->deadline)
                             : cede_read(stream->fd, buffer, size, stream->deadline);
    if (keeps_thread) cede_unlock_thread();
    os_cleanups_put(cleanups);
    return result < 0 ? fail(result) : result;
}

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
    struct stream *stream = cookie;
    if (!stream->keeps_input) return transfer(stream, false, buffer, size);
    if (stream->given == stream->kept) {
        ssize_t result = transfer(stream, false, stream->input, size < BUFSIZ ? size : BUFSIZ);
        if (result <= 0) return result;
        stream->kept = (size_t)result;
        stream->given = 0;
    }
    if (size > stream->kept - stream->given) size = stream->kept - stream->given;
    memcpy(buffer, stream->input + stream->given, size);
    stream->given += size;
    return (ssize_t)size;
}

static ssize_t write_stream(void *cookie, const char *buffer, size_t size)
{
    struct stream *stream = cookie;
    /* exit flushes every stream, even one whose task is waiting to write those very bytes. */
    if (atomic_exchange(&stream->is_writing, true)) return (ssize_t)size;
    if (stream->appends) os_file_seek(stream->fd, 0, SEEK_END);
    size_t written = 0;
    for (ssize_t result; written < size; written += (size_t)result)
        if ((result = transfer(stream, true, (char *)buffer + written, size - written)) <= 0) break;
    store_release(stream->is_writing, false);
    return (ssize_t)written;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    struct stream *stream = cookie;
    if (stream->keeps_input && whence == SEEK_CUR && *offset <= 0 && *offset >= -(off64_t)stream->given) {
        stream->given -= (size_t) - *offset;
        *offset = (off64_t)stream->given;
        return 0;
    }
    int64_t position = os_file_seek(stream->fd, *offset, whence);
    if (position < 0) return fail(position);
    *offset = position;
    return 0;
}

static int close_stream(void *cookie)
{
    struct stream *stream = cookie;
    struct bucket *bucket = lock_bucket(stream->file);
    LIST_REMOVE(stream, link);
    unlock_bucket(bucket);
    int error = cede_close(stream->fd);
    KEEPING_ERRNO(free(stream));
    return error ? fail(error) : 0;
}

/* ---- Opening ---- */

/* O_RDONLY, O_WRONLY or O_RDWR; -1 for a mode that is none of fopen's. */
static int access_of(const char *mode)
{
    if (!mode || !*mode || !strchr("rwa", *mode) || mode[1 + strspn(mode + 1, "+btcemx")]) return -1;
    return strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
}

static bool can_open(int fd, const char *mode)
{
    int wanted = access_of(mode), flags = os_file_flags(fd);
    if (wanted < 0)
        report("cede_fdopen: \"%s\" is not a mode; use \"r\", \"w\" or \"a\", with or without \"+\"", mode ? mode : "");
    else if (flags < 0)
        report("cede_fdopen: fd %d is not open", fd);
    else if ((flags & O_ACCMODE) != O_RDWR && (flags & O_ACCMODE) != wanted)
        report("cede_fdopen: fd %d is not open for mode \"%s\"", fd, mode);
    else
        return true;
    return false;
}

static FILE *open_stream(int fd, const char *mode)
{
    static const cookie_io_functions_t functions = {read_stream, write_stream, seek_stream, close_stream};
    bool is_two_way = access_of(mode) == O_RDWR;
    bool can_seek = os_file_seek(fd, 0, *mode == 'a' && !is_two_way ? SEEK_END : SEEK_CUR) >= 0;
    bool appends = *mode == 'a' && can_seek, keeps_input = is_two_way && !can_seek;
    struct stream *stream = malloc(sizeof *stream + (keeps_input ? BUFSIZ : 0));
    if (!stream) return NULL;
    *stream = (struct stream){.fd = fd, .deadline = CEDE_FOREVER, .appends = appends, .keeps_input = keeps_input};
    char plain_mode[] = {*mode, is_two_way ? '+' : '\0', '\0'};
    if (*mode == 'a' && !appends) *plain_mode = 'w';
    FILE *file = stream->file = fopencookie(stream, plain_mode, functions);
    if (!file) {
        free(stream);
        return NULL;
    }
    __fsetlocking(file, FSETLOCKING_BYCALLER); /* stdio's lock records its owner's thread */
    if (os_file_is_terminal(fd)) (void)setvbuf(file, NULL, _IOLBF, 0);
    struct bucket *bucket = lock_bucket(file);
    LIST_INSERT_HEAD(&bucket->streams, stream, link);
    unlock_bucket(bucket);
    return file;
}

FILE *cede_fdopen(int fd, const char *mode)
{
    FILE *file;
    KEEPING_ERRNO(file = can_open(fd, mode) ? open_stream(fd, mode) : NULL);
    return file;
}
