/* The layout of the CPU state that hold.S loads and stores. */
#pragma once

#define STATE_GENERAL 0
#define STATE_FLAGS 120
#define STATE_RED_ZONE 128
#define STATE_X87 256
#define STATE_MASKS 320
#define STATE_VECTORS 384
#define STATE_MXCSR 2432
#define STATE_X87_CONTROL 2436

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

struct cpu_state {
    uint64_t general[15]; /* all but rsp */
    uint64_t flags;
    uint64_t red_zone[16];
    int64_t x87[8];
    uint64_t masks[8];
    uint8_t vectors[32 * 64]; /* packed: as many and as wide as the CPU has */
    uint32_t mxcsr;
    uint16_t x87_control;
};

_Static_assert(offsetof(struct cpu_state, flags) == STATE_FLAGS, "layout");
_Static_assert(offsetof(struct cpu_state, red_zone) == STATE_RED_ZONE, "layout");
_Static_assert(offsetof(struct cpu_state, x87) == STATE_X87, "layout");
_Static_assert(offsetof(struct cpu_state, masks) == STATE_MASKS, "layout");
_Static_assert(offsetof(struct cpu_state, vectors) == STATE_VECTORS, "layout");
_Static_assert(offsetof(struct cpu_state, mxcsr) == STATE_MXCSR, "layout");
_Static_assert(offsetof(struct cpu_state, x87_control) == STATE_X87_CONTROL, "layout");

/* Loads *in, spins for `rounds` rounds, and stores what it then finds in *out. vector_bytes is 16, 32 or 64. */
void hold_registers(const struct cpu_state *in, struct cpu_state *out, uint64_t rounds, uint64_t vector_bytes);

#endif
