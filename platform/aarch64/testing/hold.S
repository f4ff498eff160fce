/* Holds given values in the whole user state of the CPU while it spins.
 * From the load of the flags to their store, only instructions that leave the flags alone are used. The frame is
 * described by sp alone, since every other register holds a test value. */
#if defined(__aarch64__)

#include "platform/aarch64/registers.inc"
#include "platform/aarch64/testing/state.h"

    .arch armv8-a+sve+sme

#define OUT 0
#define ROUNDS 8
#define UNITS 16
#define CALLER_FPCR 24
#define SPILL 32
#define FRAME_SIZE 48

#define ALL_BUT_X0 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, \
                   16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
#define FIRST_16 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

/* `op` is ldr or str. The state is at x0, and the units are in x3. */
.macro move_vectors op
    add x9, x0, #STATE_VECTORS
    tbnz x3, #UNIT_SVE, 1f
    tbnz x3, #UNIT_STREAMING, 1f
    .irp n, 0, ALL_BUT_X0, 31
    \op q\n, [x9, #\n * 16]
    .endr
    b 2f
1:  .irp n, 0, ALL_BUT_X0, 31
    \op z\n, [x9, #\n, mul vl]
    .endr
    add x9, x0, #STATE_PREDICATES
    .irp n, FIRST_16
    \op p\n, [x9, #\n, mul vl]
    .endr
2:  tbz x3, #UNIT_MATRIX, 3f
    mov x9, #STATE_MATRIX
    add x9, x0, x9
    mov w12, #0
    .set .Lrow, 0
    .rept MATRIX_ROWS_HELD
    \op za[w12, .Lrow], [x9, #.Lrow, mul vl]
    .set .Lrow, .Lrow + 1
    .endr
3:
.endm

.macro note_thread
    mrs x9, tpidr_el0
    mvn x9, x9
    str x9, [x0, #STATE_THREAD]
.endm

    .text

FUNCTION hold_registers
    SAVE_CALLEE_SAVED
    sub sp, sp, #FRAME_SIZE
    .cfi_adjust_cfa_offset FRAME_SIZE
    stp x1, x2, [sp, #OUT]
    mrs x9, fpcr
    stp x3, x9, [sp, #UNITS]

    tbz x3, #UNIT_STREAMING, 1f
    smstart sm
1:  tbz x3, #UNIT_MATRIX, 1f
    smstart za
1:  note_thread
    tbz x3, #UNIT_SVE, 1f
    add x9, x0, #STATE_FIRST_FAULT
    ldr p0, [x9]
    wrffr p0.b
1:  move_vectors ldr
    ldp x9, x10, [x0, #STATE_FPCR]
    msr fpcr, x9
    msr fpsr, x10
    ldr x9, [x0, #STATE_FLAGS]
    msr nzcv, x9
    .irp n, ALL_BUT_X0, 0
    ldr x\n, [x0, #STATE_GENERAL + \n * 8]
    .endr

    /* x0 is lent to the count for a moment in each round; damage done to it outside that moment stays. */
4:  .rept 256
    nop
    .endr
    str x0, [sp, #SPILL]
    ldr x0, [sp, #ROUNDS]
    sub x0, x0, #1
    str x0, [sp, #ROUNDS]
    cbz x0, 5f
    ldr x0, [sp, #SPILL]
    b 4b

5:  ldr x0, [sp, #OUT]
    .irp n, ALL_BUT_X0
    str x\n, [x0, #STATE_GENERAL + \n * 8]
    .endr
    ldr x9, [sp, #SPILL]
    str x9, [x0, #STATE_GENERAL]
    mrs x9, nzcv
    str x9, [x0, #STATE_FLAGS]
    mrs x9, fpcr
    mrs x10, fpsr
    stp x9, x10, [x0, #STATE_FPCR]
    ldp x3, x4, [sp, #UNITS]
    move_vectors str
    tbz x3, #UNIT_SVE, 1f
    add x9, x0, #STATE_FIRST_FAULT
    rdffr p0.b
    str p0, [x9]
1:  note_thread
    tst x3, #1 << UNIT_STREAMING | 1 << UNIT_MATRIX
    b.eq 1f
    smstop

1:  msr fpcr, x4
    add sp, sp, #FRAME_SIZE
    .cfi_adjust_cfa_offset -FRAME_SIZE
    RESTORE_CALLEE_SAVED
    ret
END hold_registers

FUNCTION sve_vector_width
    rdvl x0, #1
    ret
END sve_vector_width

FUNCTION streaming_vector_width
    .inst 0x04bf5820 /* rdsvl x0, #1, which older assemblers lack */
    ret
END streaming_vector_width

#endif

    .section .note.GNU-stack, "", %progbits
