/* Starting the runtime at first use. */
#pragma once

#include "core/base/base.h"

/* Reads the settings and makes the Ps, once. Starts no thread. Call outside the runtime. */
void runtime_configure(void);

/* That, and starts the runtime's threads. Returns 0 or an error, after which it may be called again. */
int runtime_start(void);

bool runtime_is_started(void);

_Noreturn void runtime_refuse_after_fork(void);
