/* Asking the C library's resolver for a name's addresses. */
#pragma once

#include "core/io/address.h"

struct addresses {
    size_t count; /* at least 1 */
    struct address each[];
};

/* Waits for the addresses of a named target, best first; the caller frees them. Gives 0, -CEDE_ENOHOST,
 * -CEDE_ELOOKUP, -ETIMEDOUT, -ECANCELED or what resource is lacking. */
int lookup(const struct target *target, int family, struct addresses **found, int64_t deadline);
