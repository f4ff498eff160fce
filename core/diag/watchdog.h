/* Giving up on a call that waits for a lock which is held for good. */
#pragma once

#include "core/base/base.h"

/* Calls fn, with no signal open but the watchdog's. */
void watchdog_run(void (*fn)(void *), void *arg);

/* Under watchdog_run: makes a call, and gives false if it was abandoned, for blocking for good or faulting. */
bool watchdog_try(void (*call)(void *), void *arg);

/* For the handlers of SIGURG and faults. True if this thread is inside watchdog_run. They may leave by a jump. */
bool watchdog_on_fault(void);
bool watchdog_on_signal(void *context);
