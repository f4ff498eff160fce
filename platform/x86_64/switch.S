/* Contexts on x86-64. A saved one is, from its stack pointer up: MXCSR (4 bytes), the x87 control word (2, and 2 of
 * padding), r15, r14, r13, r12, rbx, rbp and the return address. */
#if defined(__x86_64__)

#include "platform/assembly.inc"

.macro SAVE register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro RESTORE register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

.macro SAVE_CALLEE_SAVED
    .irp register, %rbp, %rbx, %r12, %r13, %r14, %r15
    SAVE \register
    .endr
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
.endm

.macro RESTORE_CALLEE_SAVED
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    .irp register, %r15, %r14, %r13, %r12, %rbx, %rbp
    RESTORE \register
    .endr
.endm

    .text

FUNCTION cpu_switch
    SAVE_CALLEE_SAVED
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
    mov (%rsp), %eax
    movzwl 4(%rsp), %ecx
    /* Leave the old stack before publishing it, or a signal could push its frame onto a stack in use elsewhere. */
    mov %rsp, %rdx
    mov %rsi, %rsp
    mov %rdx, (%rdi)
    /* Loading the control words is slow, so do it only when they differ. MXCSR's low six bits are status. */
    xor (%rsp), %eax
    xor 4(%rsp), %cx
    and $~0x3f, %eax
    or %ecx, %eax
    jnz 2f
1:  .cfi_remember_state
    RESTORE_CALLEE_SAVED
    ret
2:  .cfi_restore_state
    ldmxcsr (%rsp)
    fnclex /* another task's exception flag would trap if this one unmasks it */
    fldcw 4(%rsp)
    jmp 1b
END cpu_switch

FUNCTION cpu_context_make
    and $-16, %rdi
    lea -80(%rdi), %rax
    stmxcsr (%rax)
    fnstcw 4(%rax)
    mov %rdx, 32(%rax) /* r12 */
    mov %rsi, 40(%rax) /* rbx */
    movq $0, 48(%rax)  /* rbp: ends a walk by frame pointers */
    lea .Lcontext_start(%rip), %rcx
    mov %rcx, 56(%rax)
    ret
END cpu_context_make

FUNCTION cpu_context_entry
    .cfi_undefined %rip
    nop /* an unwinder looks up the byte before a return address */
.Lcontext_start:
    mov %r12, %rdi
    call *%rbx
    ud2
END cpu_context_entry

FUNCTION cpu_call_scrubbed
    SAVE_CALLEE_SAVED
    mov %rdi, %rax
    mov %rsi, %rdi
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    pxor %xmm\n, %xmm\n
    .endr
    mov $-512, %rcx
1:  movaps %xmm0, (%rsp, %rcx)
    add $16, %rcx
    jnz 1b
    .irp register, %ebx, %edx, %esi, %ebp, %r8d, %r9d, %r10d, %r11d, %r12d, %r13d, %r14d, %r15d
    xor \register, \register
    .endr
    call *%rax
LABEL cpu_scrubbed_return
    RESTORE_CALLEE_SAVED
    ret
END cpu_call_scrubbed

THREAD_LOCAL_WORD cpu_self_slot

#endif

    .section .note.GNU-stack, "", %progbits
