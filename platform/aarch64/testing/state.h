/* The layout of the CPU state that hold.S loads and stores. */
#pragma once

#if defined(__aarch64__)

#define STATE_GENERAL 0
#define STATE_FLAGS 248
#define STATE_FPCR 256
#define STATE_FPSR 264
#define STATE_THREAD 272
#define STATE_PREDICATES 288
#define STATE_FIRST_FAULT 800
#define STATE_VECTORS 832
#define STATE_MATRIX 9024

/* The units that hold.S uses besides NEON, by bit number. */
#define UNIT_SVE 0
#define UNIT_STREAMING 1
#define UNIT_MATRIX 2

#define MATRIX_ROWS_HELD 4

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

#define WIDEST_VECTOR 256

/* The arrays are packed: their elements are as wide as the CPU's. */
struct cpu_state {
    uint64_t general[31]; /* all but sp */
    uint64_t flags, fpcr, fpsr;
    uint64_t thread; /* the complement of the thread pointer, which hold.S stores in both states */
    _Alignas(16) uint8_t predicates[16 * WIDEST_VECTOR / 8];
    uint8_t first_fault[WIDEST_VECTOR / 8];
    uint8_t vectors[32 * WIDEST_VECTOR];
    uint8_t matrix[MATRIX_ROWS_HELD * WIDEST_VECTOR];
};

_Static_assert(offsetof(struct cpu_state, flags) == STATE_FLAGS, "layout");
_Static_assert(offsetof(struct cpu_state, fpcr) == STATE_FPCR, "layout");
_Static_assert(offsetof(struct cpu_state, fpsr) == STATE_FPSR, "layout");
_Static_assert(offsetof(struct cpu_state, thread) == STATE_THREAD, "layout");
_Static_assert(offsetof(struct cpu_state, predicates) == STATE_PREDICATES, "layout");
_Static_assert(offsetof(struct cpu_state, first_fault) == STATE_FIRST_FAULT, "layout");
_Static_assert(offsetof(struct cpu_state, vectors) == STATE_VECTORS, "layout");
_Static_assert(offsetof(struct cpu_state, matrix) == STATE_MATRIX, "layout");

/* Loads *in, spins for `rounds` rounds, and stores what it then finds in *out. */
void hold_registers(struct cpu_state *in, struct cpu_state *out, uint64_t rounds, uint64_t units);

/* In bytes. Each needs its unit. */
size_t sve_vector_width(void);
size_t streaming_vector_width(void);

#endif

#endif
