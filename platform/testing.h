/* What the tests need of the CPU. Each CPU's folder implements it under testing/; it is no part of the library. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Fills every register, the flags, the floating-point modes and any red zone with values drawn from `seed`, and spins
 * for some tens of microseconds without a call. Returns the name of a part that changed meanwhile, or null. */
const char *cpu_hold_state(uint64_t seed);

/* For each CPU's use. The size is a multiple of 8. */
static inline void fill_from_seed(void *bytes, size_t size, uint64_t seed)
{
    for (size_t at = 0; at < size; at += sizeof seed) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        uint64_t word = seed ^ seed >> 32;
        memcpy((char *)bytes + at, &word, sizeof word);
    }
}
