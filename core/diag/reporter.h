/* The thread that writes periodic reports. */
#pragma once

#include "core/base/base.h"

/* How many threads of the runtime's are not Ms. */
int runtime_helper_threads(void);

/* Has the reporter finish the trace and the profile, and waits a moment for that. */
void reporter_finish(void);
