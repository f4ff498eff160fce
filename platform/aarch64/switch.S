/* Contexts on AArch64. A saved one is the block of registers.inc, with FPCR in its spare room. */
#if defined(__aarch64__)

#include <asm/unistd.h>

#include "platform/aarch64/registers.inc"

#define CONTEXT_FPCR CONTEXT_SPARE

    .text

FUNCTION cpu_switch
    SAVE_CALLEE_SAVED
    mrs x9, fpcr
    str x9, [sp, #CONTEXT_FPCR]
    /* Leave the old stack before publishing it, or a signal could push its frame onto a stack in use elsewhere. */
    mov x10, sp
    mov sp, x1
    stlr x10, [x0]
    /* Writing FPCR is slow, so do it only when it differs. */
    ldr x10, [sp, #CONTEXT_FPCR]
    cmp x9, x10
    b.ne 2f
1:  .cfi_remember_state
    RESTORE_CALLEE_SAVED
    ret
2:  .cfi_restore_state
    msr fpcr, x10
    b 1b
END cpu_switch

FUNCTION cpu_context_make
    and x0, x0, #-16
    sub x0, x0, #CONTEXT_SIZE
    adr x9, .Lcontext_start
    stp xzr, x9, [x0] /* a null x29 ends a walk by frame pointers */
    stp x1, x2, [x0, #CONTEXT_X19]
    mrs x9, fpcr
    str x9, [x0, #CONTEXT_FPCR]
    ret
END cpu_context_make

FUNCTION cpu_context_entry
    .cfi_undefined x30
    nop /* an unwinder looks up the instruction before a return address */
.Lcontext_start:
    mov x0, x20
    blr x19
    brk #1
END cpu_context_entry

FUNCTION cpu_call_scrubbed
    SAVE_CALLEE_SAVED
    mov x29, sp
    stp xzr, xzr, [sp, #CONTEXT_SPARE]
    sub x9, x29, #512
1:  stp xzr, xzr, [x9], #16
    cmp x9, x29
    b.ne 1b
    mov x30, x0
    mov x0, x1
    .irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
    mov x\n, #0
    .endr
    /* This clears the rest of each SVE register too. */
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movi v\n\().2d, #0
    .endr
    .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    movi v\n\().2d, #0
    .endr
    blr x30
LABEL cpu_scrubbed_return
    RESTORE_CALLEE_SAVED
    ret
END cpu_call_scrubbed

/* Where the trampoline returns to. Unwinders know a signal frame by these two instructions, and libgcc's looks for them
 * only if it has no unwind information for the one before. */
    nop
LABEL cpu_signal_return
    .type cpu_signal_return, @function
    mov x8, #__NR_rt_sigreturn
    svc #0
    .size cpu_signal_return, . - cpu_signal_return

THREAD_LOCAL_WORD cpu_self_slot

#endif

    .section .note.GNU-stack, "", %progbits
