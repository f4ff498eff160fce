/* The kernel's signal frame on AArch64. From low addresses up: the siginfo, and the context, which ends in 4K of room
 * for a list of records (NEON, SVE, SME and so on). If they need more, an extra_context record points at the rest of
 * the list, which follows at once and runs past the end of the context.
 *
 * The trampoline is entered as if it were the handler of the copied frame. So returning from it resumes the task,
 * and gdb, perf and libunwind walk through it as through any signal. */
#include "platform/platform.h"

#if defined(__aarch64__)

#include <errno.h>
#include <string.h>
#include <ucontext.h>

#include "platform/linux/blocking_calls.h"

enum {
    FIRST_CALLEE_SAVED = 19,
    FRAME_POINTER = 29,
    LINK_REGISTER = 30,
    STACK_ALIGNMENT = 16,
    TERMINATOR_SIZE = 16,
    PSTATE_BRANCH_TYPE = 3 << 10,
    PSTATE_TAG_CHECK_OVERRIDE = 1 << 25,
    /* Older kernel headers lack these. */
    MAGIC_MATRIX = 0x54366345,
    MAGIC_PROTECTION_KEYS = 0x504f4530,
    FLAG_STREAMING = 1,
};

struct signal_frame {
    siginfo_t info;
    ucontext_t context;
};

/* Links the trampoline's chain of frame pointers to the task's. */
struct frame_record {
    uint64_t frame_pointer, link_register;
};

/* As cpu_switch leaves it. */
struct saved_context {
    struct frame_record link;
    uint64_t general[10], floating[8], spare[2];
};

/* How the records for SVE and for SME's matrix begin. It is all that they hold while their registers are not live. */
struct scalable_header {
    struct _aarch64_ctx head;
    uint16_t vector_length, flags, reserved[2];
};

static struct _aarch64_ctx *first_record(const void *context)
{
    return (void *)((const ucontext_t *)context)->uc_mcontext.__reserved;
}

static struct _aarch64_ctx *next_record(const struct _aarch64_ctx *record)
{
    if (record->magic == EXTRA_MAGIC) return (void *)((const struct extra_context *)record)->datap;
    return (void *)((char *)record + record->size);
}

/* A magic of 0 finds the terminator, as does one that is not there. */
static struct _aarch64_ctx *find_record(const void *context, uint32_t magic)
{
    struct _aarch64_ctx *record = first_record(context);
    while (record->magic && record->magic != magic) record = next_record(record);
    return record;
}

uintptr_t frame_pc(const void *context)
{
    return ((const ucontext_t *)context)->uc_mcontext.pc;
}

uintptr_t frame_stack_floor(const void *context)
{
    return ((const ucontext_t *)context)->uc_mcontext.sp;
}

struct span frame_span(const void *context)
{
    uintptr_t begin = (uintptr_t)context - offsetof(struct signal_frame, context);
    uintptr_t usual_end = begin + sizeof(struct signal_frame);
    uintptr_t records_end = (uintptr_t)find_record(context, 0) + TERMINATOR_SIZE;
    return (struct span){begin, records_end > usual_end ? records_end : usual_end};
}

bool frame_can_move(const void *context)
{
    /* SME has a vector length and a pending lazy save for each thread, and the kernel makes room at first use. */
    const struct scalable_header *vectors = (void *)find_record(context, SVE_MAGIC);
    if (vectors->head.magic && (vectors->flags & FLAG_STREAMING)) return false;
    return find_record(context, MAGIC_MATRIX)->size <= sizeof(struct scalable_header);
}

void frame_cancel_system_call(void *context)
{
    enum { NUMBER = 8, SMALLEST_PAGE = 4096 };
    const uint32_t svc = 0xd4000001;
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    const uint32_t *next = (const uint32_t *)state->pc;
    if (system_call_may_block((long)state->regs[NUMBER]) && *next == svc) {
        state->pc += sizeof svc;
        state->regs[0] = (uint64_t)-ECANCELED;
    } else if (state->regs[0] == (uint64_t)-EINTR && state->regs[NUMBER] != SYS_futex &&
               (state->pc % SMALLEST_PAGE || os_is_readable(state->pc - sizeof svc)) && next[-1] == svc) {
        state->regs[0] = (uint64_t)-ECANCELED;
    }
}

void frame_from_registers(void *context, uintptr_t pc, uintptr_t sp, uintptr_t frame_pointer)
{
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    state->pc = pc;
    state->sp = sp;
    state->regs[FRAME_POINTER] = frame_pointer;
}

void frame_from_saved(void *context, const void *sp)
{
    const struct saved_context *saved = sp;
    frame_from_registers(context, saved->link.link_register, (uintptr_t)(saved + 1), saved->link.frame_pointer);
    memcpy(&((ucontext_t *)context)->uc_mcontext.regs[FIRST_CALLEE_SAVED], saved->general, sizeof saved->general);
}

/* What the kernel leaves unwritten is cleared, since an old pointer there would make a safe point look unsafe. */
static void copy_frame(struct signal_frame *copy, const struct signal_frame *original, size_t size)
{
    size_t before_padding = offsetof(struct signal_frame, context.uc_sigmask) + sizeof(signal_mask);
    const mcontext_t *state = &original->context.uc_mcontext;
    memset(copy, 0, size);
    memcpy(copy, original, before_padding);
    memcpy(&copy->context.uc_mcontext, state, offsetof(mcontext_t, pstate) + sizeof state->pstate);
    char *records = (char *)first_record(&original->context);
    memcpy(first_record(&copy->context), records, (size_t)((char *)find_record(&original->context, 0) - records));

    struct extra_context *extra = (void *)find_record(&copy->context, EXTRA_MAGIC);
    if (extra->head.magic) extra->datap += (uintptr_t)copy - (uintptr_t)original;
}

/* Leaves a list that resets FPCR and NEON. With no record for them, SVE and SME stay off, as they are in a handler. */
static void reset_records(ucontext_t *original, const ucontext_t *copy)
{
    struct fpsimd_context *neon = (void *)first_record(original);
    *neon = (struct fpsimd_context){.head = {FPSIMD_MAGIC, sizeof *neon}};
    const struct _aarch64_ctx *keys = find_record(copy, MAGIC_PROTECTION_KEYS); /* which rt_sigreturn always loads */
    char *rest = mempcpy(neon + 1, keys, keys->size);
    memset(rest, 0, TERMINATOR_SIZE);
}

void frame_divert(void *context, void (*trampoline)(void *copy))
{
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    struct frame_record *link = (struct frame_record *)(state->sp & -(uintptr_t)STACK_ALIGNMENT) - 1;
    *link = (struct frame_record){state->regs[FRAME_POINTER], state->regs[LINK_REGISTER]};
    struct span frame = frame_span(context);
    size_t size = frame.end - frame.begin;
    struct signal_frame *copy = (void *)(((uintptr_t)link - size) & -(uintptr_t)STACK_ALIGNMENT);
    copy_frame(copy, (void *)frame.begin, size);

    state->sp = (uintptr_t)copy;
    state->pc = (uintptr_t)trampoline;
    state->regs[0] = (uintptr_t)&copy->context;
    state->regs[FRAME_POINTER] = (uintptr_t)link;
    state->regs[LINK_REGISTER] = cpu_signal_stub();
    state->pstate &= ~(uint64_t)(PSTATE_BRANCH_TYPE | PSTATE_TAG_CHECK_OVERRIDE);
    reset_records(context, &copy->context);
    frame_set_mask(context, SIGNALS_ALL);
}

#endif
