/* Whether an interrupted movable task may go on on another thread.
 *
 * The task vouches for its own code only. So every frame up to its entry must be in its own module; and since a
 * compiler may keep the address of errno or another thread-local anywhere, nothing live may point at the thread's.
 *
 * libunwind and the module look-up take locks. So this runs in the trampoline, outside the runtime, where the P can
 * be taken if a queued thread holds one; and never when the task itself was stopped in the code that holds them. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <string.h>
#include <unwind.h>

#include "core/sched/preemption.h"
#include "core/stack/stack.h"
#include "preempt/safepoint.h"

#define UNWINDER_ROOM ((size_t)40 << 10)

enum { FRAMES_MAX = 1024 };

static struct span system_modules[SYSTEM_MODULES], unwinder_module, libgcc_module;

/* Put around all of cede's code by platform/combine.ld. A build that does without it cannot stop a call. */
extern const char cede_code_begin[] __attribute__((weak, visibility("hidden")));
extern const char cede_code_end[] __attribute__((weak, visibility("hidden")));

void preempt_prepare(void)
{
    static struct lock lock;
    struct span modules[SYSTEM_MODULES];
    os_system_modules(modules);
    struct span unwinder =
        os_module_around(CPU_HAS_QUICK_BACKTRACE ? (uintptr_t)unw_backtrace : (uintptr_t)_Unwind_Backtrace);
    struct span libgcc = os_module_around((uintptr_t)_Unwind_Backtrace);
    lock_acquire(&lock, RANK_LEAF);
    if (!unwinder_module.end) {
        libgcc_module = libgcc;
        memcpy(system_modules, modules, sizeof modules);
        unwinder_module = unwinder;
    }
    lock_release(&lock);
}

bool is_system_code(uintptr_t pc)
{
    for (int i = 0; i < SYSTEM_MODULES; i++)
        if (span_holds(system_modules[i], pc)) return true;
    return false;
}

bool is_same_system_module(uintptr_t pc, uintptr_t other)
{
    for (int i = 0; i < SYSTEM_MODULES; i++)
        if (span_holds(system_modules[i], pc)) return span_holds(system_modules[i], other);
    return false;
}

bool is_unwinder_code(uintptr_t pc)
{
    return span_holds(unwinder_module, pc) || span_holds(libgcc_module, pc);
}

bool cede_code_is_known(void)
{
    return (uintptr_t)cede_code_begin != (uintptr_t)cede_code_end;
}

bool is_cede_code(uintptr_t pc)
{
    return span_holds((struct span){(uintptr_t)cede_code_begin, (uintptr_t)cede_code_end}, pc);
}

SCANS_STACKS bool span_points_into(struct span span, struct span target)
{
    for (uintptr_t word = (span.begin + 7) & ~(uintptr_t)7; word + sizeof word <= span.end; word += sizeof word)
        if (span_holds(target, *(const uintptr_t *)word)) return true;
    return false;
}

struct walk {
    struct span own_module;
    uintptr_t stopped_at;
    int own_frames;
    bool reached_entry;
};

/* Takes each frame's address, from the innermost out, and says whether it wants the next. */
static bool visit(struct walk *walk, uintptr_t address)
{
    if (!walk->own_frames && address != walk->stopped_at) return true; /* one of the trampoline's */
    walk->reached_entry = address == (uintptr_t)cpu_scrubbed_return;
    return !walk->reached_entry && span_holds(walk->own_module, address) && ++walk->own_frames < FRAMES_MAX;
}

static _Unwind_Reason_Code visit_for_libgcc(struct _Unwind_Context *context, void *walk)
{
    return visit(walk, _Unwind_GetIP(context)) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static NOINLINE bool has_only_own_frames(struct span own_module, uintptr_t pc)
{
    struct walk walk = {.own_module = own_module, .stopped_at = pc};
    if (CPU_HAS_QUICK_BACKTRACE) {
        void *frames[FRAMES_MAX];
        int count = unw_backtrace(frames, FRAMES_MAX);
        for (int i = 0; i < count && visit(&walk, (uintptr_t)frames[i]); i++) continue;
    } else {
        _Unwind_Backtrace(visit_for_libgcc, &walk);
    }
    return walk.reached_entry;
}

bool is_safe_point(struct task *task, void *frame)
{
    struct fiber *fiber = task->fiber;
    uintptr_t pc = frame_pc(frame);
    /* Inside a stoppable call the walk would end at that call, short of the task's entry. */
    if (task_is_pinned(task) || fiber->stoppable || !frame_can_move(frame)) return false;
    /* This also covers a module that has the C library, the allocator or the unwinder linked into it. */
    if (is_system_code(pc) || span_holds(unwinder_module, pc)) return false;
    if (frame_span(frame).begin - fiber_stack(fiber).begin < UNWINDER_ROOM) return false;

    struct span storage = task->m->storage, live_stack = {frame_stack_floor(frame), fiber->entry_frame};
    if (span_points_into(frame_span(frame), storage) || span_points_into(live_stack, storage)) return false;

    if (!fiber->own_module.end) fiber->own_module = os_module_around((uintptr_t)fiber->fn);
    return span_holds(fiber->own_module, pc) && has_only_own_frames(fiber->own_module, pc);
}
