/* From the text of an address to the socket addresses that it stands for, each tried in turn. */
#pragma once

#include "core/io/address.h"

enum purpose {
    TO_BIND,    /* keeps the thread, and cannot be cancelled */
    TO_SEND,    /* datagrams, where nothing tells whether anyone listens */
    TO_CONNECT, /* any failure leads on to the next address; for the others, only having no way to reach one */
};

/* Gives an error, or a result that ends the search. */
typedef ssize_t address_use(const struct address *address, void *context, int64_t deadline);

/* Gives the first result, or the most telling error. */
ssize_t resolve_and_use(const char *text, int family, enum purpose purpose, address_use *use, void *context,
                        int64_t deadline);
