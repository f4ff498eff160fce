/* Waits that the contract bounds more tightly than a gap. */
#pragma once

#include "scenarios.h"

/* From the start of a task to its end, which comes at once. */
extern const struct probe newcomer_probe;

/* How late the fourth of four timers is, when they are 100 us apart and each task then blocks its thread. */
extern const struct probe timer_probe;
