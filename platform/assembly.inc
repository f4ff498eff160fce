/* Assembler macros for every CPU. All the names that they define are hidden outside the library. */

.macro LABEL name
    .globl \name
    .hidden \name
\name:
.endm

.macro FUNCTION name
    .p2align 4
    .type \name, %function
    LABEL \name
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro THREAD_LOCAL_WORD name
    .section .tbss, "awT", %nobits
    .p2align 3
    .type \name, %tls_object
    .size \name, 8
    LABEL \name
    .zero 8
.endm
