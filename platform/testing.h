/* What the tests need of the CPU. Each CPU's folder implements it under testing/; it is no part of the library. */
#pragma once

#include <stdint.h>

/* Fills every register, the flags, the floating-point modes and any red zone with values drawn from `seed`, and spins
 * for some tens of microseconds without a call. Returns the name of a part that changed meanwhile, or null. */
const char *cpu_hold_state(uint64_t seed);
