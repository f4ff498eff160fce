/* Chooses the values that hold.S keeps in the CPU, and compares what comes back. */
#include "platform/testing.h"

#if defined(__aarch64__)

#include <string.h>
#include <sys/auxv.h>

#include "platform/aarch64/testing/state.h"

#define FREE_FLAGS UINT64_C(0xf0000000) /* negative, zero, carry, overflow */

enum {
    ROUNDS = 2000,
    FREE_FPCR = 0x07c00000, /* the other half precision, default NaN, flush to zero, rounding */
    FREE_FPSR = 0x0800009f, /* saturation, the exception flags */
    CAPABILITY2_SME = 1 << 23,
    SVE = 1 << UNIT_SVE,
    STREAMING = 1 << UNIT_STREAMING,
    MATRIX = 1 << UNIT_MATRIX,
};

/* Most rounds use no SME, so that a movable task can often move. */
static uint64_t choose_units(uint64_t seed)
{
    static const uint64_t choices[] = {0, 0, SVE, SVE, SVE, STREAMING, MATRIX, STREAMING | MATRIX};
    uint64_t present = getauxval(AT_HWCAP) & HWCAP_SVE ? SVE : 0;
    if (getauxval(AT_HWCAP2) & CAPABILITY2_SME) present |= STREAMING | MATRIX;
    return choices[seed % (sizeof choices / sizeof *choices)] & present;
}

static void draw_state(struct cpu_state *state, uint64_t seed)
{
    fill_from_seed(state, sizeof *state, seed);
    state->flags &= FREE_FLAGS;
    state->fpcr &= FREE_FPCR;
    state->fpsr &= FREE_FPSR;
    /* The first-fault register can hold only ones followed by zeros. */
    size_t ones = state->first_fault[0] % 16;
    memset(state->first_fault, 0, sizeof state->first_fault);
    for (size_t i = 0; i < ones; i++) state->first_fault[i / 8] |= 1 << i % 8;
}

const char *cpu_hold_state(uint64_t seed)
{
    struct cpu_state in, out = {0};
    uint64_t units = choose_units(seed);
    size_t width = units & STREAMING ? streaming_vector_width() : units & SVE ? sve_vector_width() : 16;
    size_t predicate_width = units & (SVE | STREAMING) ? width / 8 : 0;
    size_t row_width = units & MATRIX ? streaming_vector_width() : 0;
    draw_state(&in, seed);
    hold_registers(&in, &out, ROUNDS, units);

    if (memcmp(in.general, out.general, sizeof in.general) != 0) return "a general register";
    if (in.flags != out.flags) return "the flags";
    if (in.fpcr != out.fpcr) return "FPCR";
    if (in.fpsr != out.fpsr) return "FPSR";
    if (memcmp(in.vectors, out.vectors, 32 * width) != 0) return "a vector register";
    if (memcmp(in.predicates, out.predicates, 16 * predicate_width) != 0) return "a predicate register";
    if ((units & SVE) && memcmp(in.first_fault, out.first_fault, predicate_width) != 0) return "FFR";
    if (memcmp(in.matrix, out.matrix, MATRIX_ROWS_HELD * row_width) != 0) return "the matrix";
    if ((units & (STREAMING | MATRIX)) && in.thread != out.thread) return "the thread of a task that uses SME";
    return NULL;
}

#endif
