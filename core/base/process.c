#include "core/base/process.h"

bool process_is_forked, process_counts_locks;
_Atomic int64_t coarse_now OWN_CACHE_LINE;

int *cede_errno_location(void)
{
    /* Keeps link-time optimisation from finding that the result is the same each time. */
    int *(*volatile locate)(void) = __errno_location;
    return locate();
}
