/* A call is abandoned only if no frame between it and the place where it stands is of the C library, the loader, the
 * allocator, the unwinder or cede. Where the unwinder finds no information, as in generated code, it sees no more
 * frames, and what it has seen decides. libgcc's is used because it then stops, where libunwind would guess. */
#include "preempt/stop.h"

#include <unwind.h>

#include "core/base/process.h"
#include "preempt/interrupt.h"
#include "preempt/safepoint.h"

#define UNWINDER_ROOM ((size_t)16 << 10)

int stoppable_run(struct stoppable *call, void *arg)
{
    return cpu_call_scrubbed((cede_fn *)(void (*)(void))call->fn, arg);
}

static bool is_due(struct task *task)
{
    struct stoppable *call = task->fiber->stoppable;
    return call && task_is_canceled(task) && task->fiber->locks_held <= call->locks_held;
}

struct walk {
    uintptr_t innermost; /* of the task's own frames; those before it are this walk's */
    uintptr_t fn;
    bool has_begun, is_safe;
};

/* Code that shares a module with the allocator is told from it only where it calls cede. */
static bool is_forbidden(uintptr_t pc, uintptr_t trusted)
{
    return is_cede_code(pc) || is_unwinder_code(pc) || (is_system_code(pc) && !is_same_system_module(pc, trusted));
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *arg)
{
    struct walk *walk = arg;
    uintptr_t pc = _Unwind_GetIP(context);
    if (!walk->has_begun && pc != walk->innermost) return _URC_NO_REASON;
    walk->has_begun = true;
    if (pc == (uintptr_t)cpu_scrubbed_return) return _URC_END_OF_STACK;
    walk->is_safe = !is_forbidden(pc, walk->fn);
    return walk->is_safe ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Returns if it is not safe. */
static NOINLINE void abandon_from(struct task *task, uintptr_t pc, uintptr_t trusted)
{
    struct span stack = fiber_stack(task->fiber);
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!span_holds(stack, here) || here - stack.begin < UNWINDER_ROOM || is_forbidden(pc, trusted)) return;
    struct walk walk = {.innermost = pc, .fn = trusted};
    _Unwind_Backtrace(visit, &walk);
    if (!walk.is_safe) return;
    task->fiber->signal_frame = NULL;
    _longjmp(task->fiber->stoppable->escape, 1);
}

bool stop_is_wanted(struct task *task, void *context)
{
    return is_due(task) && process_counts_locks && cede_code_is_known() && !is_forbidden(frame_pc(context), 0);
}

void stop_in_trampoline(struct task *task, void *frame)
{
    if (stop_is_wanted(task, frame)) abandon_from(task, frame_pc(frame), 0);
}

void stop_if_canceled(void *caller)
{
    struct task *self = task_current();
    if (!self || !is_due(self) || !cede_code_is_known()) return;
    /* A function that ends with the call has left no frame. */
    if (caller == cpu_scrubbed_return) _longjmp(self->fiber->stoppable->escape, 1);
    abandon_from(self, (uintptr_t)caller, (uintptr_t)self->fiber->stoppable->fn);
}
