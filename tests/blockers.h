/* Tasks that each block a thread in read, until they are released. */
#pragma once

#include "tests/support.h"

/* `marked` puts the read between cede_blocking_begin and _end. There is one set of them at a time. */
void blockers_start(int count, bool marked);

/* Whether all have reached their read, and so hold a thread each. */
bool blockers_all_blocked(void);

/* Ends the reads and waits for the tasks. */
void blockers_release(void);
