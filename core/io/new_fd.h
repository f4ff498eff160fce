/* System calls that make an fd. When the process's fd table is full, the kernel blocks every such call for milliseconds
 * while it grows the table. Each blocked task would lose its P to the next, which would block on a new thread. So only
 * a few more tasks than there are Ps are in such calls at once, and the others pause. */
#pragma once

#include "core/io/backoff.h"

/* False if the caller must pause and ask again. A plain thread, or a call whose deadline has passed, goes ahead. */
bool new_fd_begin(int64_t deadline);
void new_fd_end(void);

/* As os_socket_open, and it may also give an error of back_off. */
int new_socket(int family, int type, int64_t deadline);
