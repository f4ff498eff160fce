/* The scheduler proper. It runs on the M's own stack whenever a task cannot simply switch to the next. */
#pragma once

#include "core/sched/m.h"

/* Runs tasks until the M has no P, or must end. */
void schedule(struct m *m);
