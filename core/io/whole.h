/* Transfers that go on until every byte has moved. */
#pragma once

#include "core/io/fd.h"
#include "platform/file.h"

/* Waits until it can move some of the bytes, and gives how many, or an error. */
typedef ssize_t transfer_step(struct fd_ref ref, const struct transfer *part, void *context, int64_t deadline);

/* Takes steps, the first with `all` as it is. Gives the bytes moved if there were any, and else the error. A step that
 * gives 0 ends a read. No other write to the fd comes between the steps of a write. */
ssize_t transfer_whole(struct fd_ref ref, struct transfer all, transfer_step *step, void *context, int64_t deadline);

/* What a read or write must give before it tries anything: -EBADF, -ENOMEM, or the error that cut the last one short.
 * Otherwise 0. transfer_whole asks this itself. */
int transfer_pending_error(int fd, bool writing);
