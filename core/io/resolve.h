/* From the text of an address to the socket addresses that it stands for, each tried in turn. */
#pragma once

#include "core/io/address.h"

enum purpose {
    TO_BIND,    /* keeps the thread, and cannot be cancelled */
    TO_SEND,    /* datagrams and Unix sockets, where one address is used */
    TO_CONNECT, /* by TCP, to whichever address answers first; the result is the fd, and `use` is null */
};

/* Gives a result or an error. Only having no way to reach the address leads on to the next. */
typedef ssize_t address_use(const struct address *address, void *context, int64_t deadline);

/* Gives the first result, or the most telling error. */
ssize_t resolve_and_use(const char *text, int family, enum purpose purpose, address_use *use, void *context,
                        int64_t deadline);
