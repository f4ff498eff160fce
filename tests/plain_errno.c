#include "tests/plain_errno.h"

#include <errno.h>

/* The compiler asks for errno's address once, and keeps it across the call. */
int plain_errno_after(int value, void (*meanwhile)(uint64_t *), uint64_t *arg)
{
    errno = value;
    meanwhile(arg);
    return errno;
}
