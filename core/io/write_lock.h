/* A write to a stream may take many system calls. The fd's write lock keeps other writers out from between them. */
#pragma once

#include "core/io/record.h"

/* The states of fd_record.write_lock. */
enum { WRITE_LOCK_FREE, WRITE_LOCK_HELD, WRITE_LOCK_HELD_WITH_WAITERS };

/* Gives 1 with the lock; 0 without it, for a file whose writes the kernel keeps whole; or an error of fd_retry. It is a
 * yield point. */
int write_lock_acquire(struct fd_ref ref, struct fd_record *record, int64_t deadline);

void write_lock_release(struct fd_record *record);
