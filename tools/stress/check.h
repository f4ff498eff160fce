#pragma once

#include <stdint.h>

/* Has a default task and a movable one do the same work, and ends the process if either saw anything wrong. */
void check_once(uint64_t seed);
