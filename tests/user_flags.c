#include "tests/user_flags.h"

#include <errno.h>

int flagged_errno_after(int value, void (*meanwhile)(uint64_t *), uint64_t *arg)
{
    errno = value;
    meanwhile(arg);
    return errno;
}

void flagged_large_frame(void *unused)
{
    (void)unused;
    volatile char array[600 << 10];
    array[0] = 1;
    __asm__ volatile("" : : "r"(array));
}
