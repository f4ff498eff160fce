/* Saving the registers that a function must keep. The block is, from the stack pointer up: x29, x30, x19 to x28, d8 to
 * d15, and 16 spare bytes. */
#include "platform/assembly.inc"

#define CONTEXT_X19 16
#define CONTEXT_SPARE 160
#define CONTEXT_SIZE 176

.macro SAVE first, second, offset
    stp \first, \second, [sp, #\offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro RESTORE first, second, offset
    ldp \first, \second, [sp, #\offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

.macro EACH_CALLEE_SAVED move
    \move x29, x30, 0
    \move x19, x20, CONTEXT_X19
    \move x21, x22, 32
    \move x23, x24, 48
    \move x25, x26, 64
    \move x27, x28, 80
    \move d8, d9, 96
    \move d10, d11, 112
    \move d12, d13, 128
    \move d14, d15, 144
.endm

.macro SAVE_CALLEE_SAVED
    sub sp, sp, #CONTEXT_SIZE
    .cfi_adjust_cfa_offset CONTEXT_SIZE
    EACH_CALLEE_SAVED SAVE
.endm

.macro RESTORE_CALLEE_SAVED
    EACH_CALLEE_SAVED RESTORE
    add sp, sp, #CONTEXT_SIZE
    .cfi_adjust_cfa_offset -CONTEXT_SIZE
.endm
