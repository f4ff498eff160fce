/* Chooses the values that hold.S keeps in the CPU, and compares what comes back. */
#include "platform/testing.h"

#if defined(__x86_64__)

#include <string.h>

#include "platform/x86_64/testing/state.h"

enum {
    ROUNDS = 2000,
    FREE_FLAGS = 0xcd5,  /* carry, parity, adjust, zero, sign, direction, overflow */
    FREE_MXCSR = 0xe07f, /* flush to zero, rounding, denormals are zero, the exception flags */
    MXCSR_MASKED = 0x1f80,
    FREE_X87_CONTROL = 0x0d00, /* rounding; double or extended precision */
    X87_MASKED = 0x027f,
};

static uint64_t vector_bytes(void)
{
    if (__builtin_cpu_supports("avx512bw")) return 64;
    return __builtin_cpu_supports("avx") ? 32 : 16;
}

static void draw_state(struct cpu_state *state, uint64_t seed)
{
    fill_from_seed(state, sizeof *state, seed);
    state->flags &= FREE_FLAGS;
    state->mxcsr = (state->mxcsr & FREE_MXCSR) | MXCSR_MASKED;
    state->x87_control = (state->x87_control & FREE_X87_CONTROL) | X87_MASKED;
}

const char *cpu_hold_state(uint64_t seed)
{
    struct cpu_state in, out = {0};
    uint64_t width = vector_bytes();
    draw_state(&in, seed);
    hold_registers(&in, &out, ROUNDS, width);

    if (memcmp(in.general, out.general, sizeof in.general) != 0) return "a general register";
    if (in.flags != (out.flags & FREE_FLAGS)) return "the flags";
    if (memcmp(in.red_zone, out.red_zone, sizeof in.red_zone) != 0) return "the red zone";
    if (memcmp(in.x87, out.x87, sizeof in.x87) != 0) return "an x87 register";
    if (memcmp(in.vectors, out.vectors, width * (width == 64 ? 32 : 16)) != 0) return "a vector register";
    if (width == 64 && memcmp(in.masks, out.masks, sizeof in.masks) != 0) return "a mask register";
    if (in.mxcsr != out.mxcsr) return "MXCSR";
    if (in.x87_control != out.x87_control) return "the x87 control word";
    return NULL;
}

#endif
