/* Making TCP connections. */
#pragma once

#include "core/io/address.h"

/* Gives the fd of the first address to answer, or the most telling error. It may reorder the addresses. */
int connect_to_any(struct address *each, size_t count, int64_t deadline);

/* Starts to connect a TCP or UDP socket, or says how that went: 0, -EINPROGRESS, or why it failed. */
int connect_ip(int fd, const struct address *address);
