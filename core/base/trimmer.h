/* Giving back the memory that a pool has not needed for a while. The spawner does it, in short steps. */
#pragma once

#include "core/base/base.h"

#define TRIM_PERIOD (500 * CEDE_MS)

/* One pool's schedule. It starts zeroed, and causes no wake-up until it is called. */
struct trimmer {
    atomic_bool called;
    int64_t period_end;
};

/* Says that the pool may have something to give back. It may make a system call. */
void trimmer_call(struct trimmer *trimmer);

/* Takes one step, and returns when to call again. At a period's end, `trim_some` is called for as long as it says that
 * there may be more. Then `begin_period` notes what is spare now, and says whether anything is. */
int64_t trimmer_run(struct trimmer *trimmer, int64_t now, bool (*trim_some)(void), bool (*begin_period)(void));
