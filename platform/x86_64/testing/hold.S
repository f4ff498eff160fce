/* Holds given values in the whole user state of the CPU while it spins.
 * From the load of the flags to their store, only instructions that leave the flags alone are used. The frame is
 * described by rsp alone, since every other register holds a test value. */
#if defined(__x86_64__)

#include "platform/x86_64/testing/state.h"

#define OUT 0
#define ROUNDS 8
#define VECTOR_BYTES 16
#define SPILL 24
#define CALLER_MXCSR 32
#define CALLER_X87_CONTROL 36
#define FRAME_SIZE 40

#define ALL_BUT_RDI rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
#define RDI_SLOT (STATE_GENERAL + 14 * 8)

/* Moves one register from or to an offset in the state at rdi. */
.macro load op, reg, offset
    \op \offset(%rdi), %\reg
.endm

.macro store op, reg, offset
    \op %\reg, \offset(%rdi)
.endm

.macro move_bank move, op, prefix, offset, size, names:vararg
    .set .Lslot, \offset
    .irp name, \names
    \move \op, \prefix\name, .Lslot
    .set .Lslot, .Lslot + \size
    .endr
.endm

#define FIRST_8 0, 1, 2, 3, 4, 5, 6, 7
#define FIRST_16 FIRST_8, 8, 9, 10, 11, 12, 13, 14, 15
#define FIRST_32 FIRST_16, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

.macro move_vectors move
    cmpq $32, VECTOR_BYTES(%rsp)
    ja 64f
    je 32f
    move_bank \move, movdqu, xmm, STATE_VECTORS, 16, FIRST_16
    jmp 9f
32: move_bank \move, vmovdqu, ymm, STATE_VECTORS, 32, FIRST_16
    jmp 9f
64: move_bank \move, vmovdqu64, zmm, STATE_VECTORS, 64, FIRST_32
    move_bank \move, kmovq, k, STATE_MASKS, 8, FIRST_8
9:
.endm

    .text
    .globl hold_registers
    .type hold_registers, @function
hold_registers:
    .cfi_startproc
    .irp reg, rbx, rbp, r12, r13, r14, r15
    push %\reg
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\reg, 0
    .endr
    sub $FRAME_SIZE, %rsp
    .cfi_adjust_cfa_offset FRAME_SIZE
    mov %rsi, OUT(%rsp)
    mov %rdx, ROUNDS(%rsp)
    mov %rcx, VECTOR_BYTES(%rsp)
    stmxcsr CALLER_MXCSR(%rsp)
    fnstcw CALLER_X87_CONTROL(%rsp)

    ldmxcsr STATE_MXCSR(%rdi)
    fldcw STATE_X87_CONTROL(%rdi)
    .irp n, 7, 6, 5, 4, 3, 2, 1, 0
    fildll STATE_X87 + \n * 8(%rdi)
    .endr
    move_vectors load
    pushq STATE_FLAGS(%rdi)
    .cfi_adjust_cfa_offset 8
    popfq
    .cfi_adjust_cfa_offset -8
    .irp n, FIRST_16
    mov STATE_RED_ZONE + \n * 8(%rdi), %rax
    mov %rax, \n * 8 - 128(%rsp)
    .endr
    move_bank load, mov, , STATE_GENERAL, 8, ALL_BUT_RDI
    mov RDI_SLOT(%rdi), %rdi

    /* rcx is lent to the count for a moment in each round; damage done to it outside that moment stays. */
1:  .rept 256
    nop
    .endr
    mov %rcx, SPILL(%rsp)
    mov ROUNDS(%rsp), %rcx
    lea -1(%rcx), %rcx
    mov %rcx, ROUNDS(%rsp)
    jrcxz 2f
    mov SPILL(%rsp), %rcx
    jmp 1b
2:  mov SPILL(%rsp), %rcx

    mov %rdi, SPILL(%rsp)
    mov OUT(%rsp), %rdi
    move_bank store, mov, , STATE_GENERAL, 8, ALL_BUT_RDI
    mov SPILL(%rsp), %rax
    mov %rax, RDI_SLOT(%rdi)
    .irp n, FIRST_16
    mov \n * 8 - 128(%rsp), %rax
    mov %rax, STATE_RED_ZONE + \n * 8(%rdi)
    .endr
    pushfq
    .cfi_adjust_cfa_offset 8
    popq STATE_FLAGS(%rdi)
    .cfi_adjust_cfa_offset -8
    cld
    move_vectors store
    stmxcsr STATE_MXCSR(%rdi)
    fnstcw STATE_X87_CONTROL(%rdi)
    .irp n, FIRST_8
    fistpll STATE_X87 + \n * 8(%rdi)
    .endr

    ldmxcsr CALLER_MXCSR(%rsp)
    fldcw CALLER_X87_CONTROL(%rsp)
    add $FRAME_SIZE, %rsp
    .cfi_adjust_cfa_offset -FRAME_SIZE
    .irp reg, r15, r14, r13, r12, rbp, rbx
    pop %\reg
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\reg
    .endr
    ret
    .cfi_endproc
    .size hold_registers, . - hold_registers

#endif

    .section .note.GNU-stack, "", %progbits
