/* The kernel's signal frame on x86-64. From low addresses up: the handler's return address (glibc's stub, which
 * calls rt_sigreturn), the context, the siginfo, and the XSAVE area, aligned to 64 bytes.
 *
 * The trampoline is entered as if it were the handler of the copied frame. So returning from it resumes the task,
 * and gdb, perf and libunwind walk through it as through any signal. */
#include "platform/platform.h"

#if defined(__x86_64__)

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "platform/linux/blocking_calls.h"

enum {
    RED_ZONE = 128,
    XSAVE_ALIGNMENT = 64,
    XSAVE_DESCRIPTION = 464, /* where in the legacy area the kernel describes the rest */
    FLAG_DIRECTION = 1 << 10,
    FLAG_ALIGNMENT_CHECK = 1 << 18,
    FEATURE_AMX_TILES = 1 << 18,
};

static const struct _fpx_sw_bytes *xsave_description(const ucontext_t *context)
{
    const struct _fpx_sw_bytes *description = (void *)((char *)context->uc_mcontext.fpregs + XSAVE_DESCRIPTION);
    return description->magic1 == FP_XSTATE_MAGIC1 ? description : NULL;
}

uintptr_t frame_pc(const void *context)
{
    return ((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

uintptr_t frame_stack_floor(const void *context)
{
    return ((const ucontext_t *)context)->uc_mcontext.gregs[REG_RSP] - RED_ZONE;
}

struct span frame_span(const void *context)
{
    const struct _fpx_sw_bytes *description = xsave_description(context);
    size_t fp_size = description ? description->extended_size : sizeof(struct _libc_fpstate);
    uintptr_t fp_state = (uintptr_t)((const ucontext_t *)context)->uc_mcontext.fpregs;
    return (struct span){(uintptr_t)context - sizeof(void *), fp_state + fp_size};
}

bool frame_can_move(const void *context)
{
    /* The kernel makes room for tiles thread by thread, at their first use. */
    const struct _fpx_sw_bytes *description = xsave_description(context);
    return !description || !(description->xstate_bv & FEATURE_AMX_TILES);
}

/* The syscall instruction leaves the address after it in rcx. */
static bool has_made_call_ending_at(const greg_t *registers, greg_t end)
{
    return registers[REG_RCX] == end && *(const uint8_t *)(end - 2) == 0x0f && *(const uint8_t *)(end - 1) == 0x05;
}

/* The call's number has been overwritten, so its arguments must tell. glibc waits with a bit set, which gives it an
 * absolute time; others wait through syscall(). Only poll has arguments that could be taken for these. */
static int futex_command(const greg_t *registers)
{
    enum { LOWEST_ADDRESS = 1 << 16, SYSCALL_FUNCTION_SIZE = 128 };
    int command = (int)registers[REG_RSI] & FUTEX_CMD_MASK;
    if ((uintptr_t)registers[REG_RDI] < LOWEST_ADDRESS) return -1;
    if (command == FUTEX_WAIT_BITSET && (uint32_t)registers[REG_R9] == FUTEX_BITSET_MATCH_ANY) return command;
    return command == FUTEX_WAIT && (uintptr_t)registers[REG_RIP] - (uintptr_t)syscall < SYSCALL_FUNCTION_SIZE ? command
                                                                                                               : -1;
}

void frame_cancel_system_call(void *context)
{
    enum { INSTRUCTION_SIZE = 2 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs, pc = registers[REG_RIP];
    if (has_made_call_ending_at(registers, pc + INSTRUCTION_SIZE) && system_call_may_block(registers[REG_RAX])) {
        registers[REG_RIP] += INSTRUCTION_SIZE;
        registers[REG_RAX] = -ECANCELED;
    } else if (has_made_call_ending_at(registers, pc) && registers[REG_RAX] == -EINTR) {
        int command = futex_command(registers);
        if (command < 0) registers[REG_RAX] = -ECANCELED;
        if (command != FUTEX_WAIT_BITSET) return;
        registers[REG_RIP] -= INSTRUCTION_SIZE; /* or sem_timedwait would pass the EINTR on */
        registers[REG_RAX] = SYS_futex;
    }
}

void frame_from_registers(void *context, uintptr_t pc, uintptr_t sp, uintptr_t frame_pointer)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RIP] = (greg_t)pc;
    registers[REG_RSP] = (greg_t)sp;
    registers[REG_RBP] = (greg_t)frame_pointer;
}

void frame_from_saved(void *context, const void *sp)
{
    static const int saved_order[] = {REG_R15, REG_R14, REG_R13, REG_R12, REG_RBX, REG_RBP, REG_RIP};
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const greg_t *saved = (const greg_t *)sp + 1; /* past the control words */
    for (size_t i = 0; i < sizeof saved_order / sizeof *saved_order; i++) registers[saved_order[i]] = *saved++;
    registers[REG_RSP] = (greg_t)saved;
}

void frame_divert(void *context, void (*trampoline)(void *copy))
{
    ucontext_t *original = context;
    struct span frame = frame_span(original);
    uintptr_t shift = (frame_stack_floor(original) - frame.end) & -(uintptr_t)XSAVE_ALIGNMENT;
    memcpy((void *)(frame.begin + shift), (void *)frame.begin, frame.end - frame.begin);
    ucontext_t *copy = (void *)((uintptr_t)original + shift);
    copy->uc_mcontext.fpregs = (void *)((uintptr_t)original->uc_mcontext.fpregs + shift);

    greg_t *registers = original->uc_mcontext.gregs;
    registers[REG_RSP] = (greg_t)frame_span(copy).begin;
    registers[REG_RIP] = (greg_t)trampoline;
    registers[REG_RDI] = (greg_t)copy;
    registers[REG_EFL] &= ~(greg_t)(FLAG_DIRECTION | FLAG_ALIGNMENT_CHECK);
    original->uc_mcontext.fpregs = NULL; /* rt_sigreturn then resets x87, MXCSR and the vector registers */
    frame_set_mask(original, SIGNALS_ALL);
}

#endif
