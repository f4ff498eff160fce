/* Telling whether a caller's deadline has passed, and noticing a duration that was given in its place. */
#pragma once

#include "core/base/base.h"

/* Reports, once in a process, a deadline of 1 ms or more that lies before the program began. */
void deadline_check(int64_t deadline);

static inline bool deadline_has_passed_at(int64_t deadline, int64_t now)
{
    if (LIKELY(deadline > now)) return false;
    deadline_check(deadline);
    return true;
}

/* It reads the clock only if it must. */
static inline bool deadline_has_passed(int64_t deadline)
{
    return deadline != CEDE_FOREVER && (deadline <= CEDE_NOWAIT || deadline_has_passed_at(deadline, os_now()));
}
