#include "platform/stdio_call.h"

#include <pthread.h>

#include "platform/linux/syscall.h"

/* The Linux Standard Base specifies both, and glibc exports them, but pthread.h declares only their record. */
// NOLINTBEGIN(bugprone-reserved-identifier)
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);
// NOLINTEND(bugprone-reserved-identifier)

int64_t os_file_seek(int fd, int64_t offset, int whence)
{
    return SYSCALL(SYS_lseek, fd, offset, whence);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

struct _pthread_cleanup_buffer *os_cleanups_take(void)
{
    struct _pthread_cleanup_buffer probe;
    _pthread_cleanup_push(&probe, do_nothing, NULL);
    os_cleanups_put(NULL);
    return probe.__prev;
}

void os_cleanups_put(struct _pthread_cleanup_buffer *cleanups)
{
    _pthread_cleanup_pop(&(struct _pthread_cleanup_buffer){.__prev = cleanups}, false);
}

bool os_stdio_call_can_move(const struct _pthread_cleanup_buffer *cleanups, const FILE *stream)
{
    if (!cleanups) return true;
    /* The calls that have a handler also use errno and the locale throughout. */
    if (CPU_CACHES_THREAD_POINTER) return false;
    /* A handler for anything else stands for a lock that records its owner, as fflush(NULL) holds on all streams. */
    return cleanups->__arg == stream && !cleanups->__prev;
}
