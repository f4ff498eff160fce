/* What a stream's functions need of the system and of glibc. The rules of platform.h hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* As lseek. */
int64_t os_file_seek(int fd, int64_t offset, int whence);

/* fscanf and some other stdio calls link a cleanup handler on their stack into a list of the thread's, which longjmp
 * and pthread_exit walk. A task must take that list along when it leaves the thread. Taking it leaves the thread none.
 */
struct _pthread_cleanup_buffer *os_cleanups_take(void); // NOLINT(bugprone-reserved-identifier)
void os_cleanups_put(struct _pthread_cleanup_buffer *cleanups);

/* Whether the stdio call on `stream` that has these handlers can go on in another thread. */
bool os_stdio_call_can_move(const struct _pthread_cleanup_buffer *cleanups, const FILE *stream);
