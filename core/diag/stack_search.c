/* /proc withholds a sleeper's stack pointer from a process that has changed its user, and a signal would end its call.
 * So this goes down the stack from the task's function. A word is the next return address if the call above leads to
 * its function, and its frame ends exactly at that call's return address. Only below a call through a pointer can a
 * frame that is over pass for a live one. */
#include "core/diag/stack_search.h"

#include "platform/calls.h"

#if CPU_PUSHES_RETURN_ADDRESS

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "core/base/sanitizers.h"
#include "core/diag/watchdog.h"
#include "preempt/safepoint.h"

enum { TAIL_CALLS_MAX = 3, FRAME_SIZE_MAX = 256 << 10, LOWEST_CODE = 1 << 16 };

struct search {
    struct backtrace *trace; /* outermost first, until the end */
    struct span stack;
    uintptr_t last_target; /* of the innermost call from outside the C library */
};

/* Empty if there is none. */
static struct span function_around(uintptr_t address)
{
    unw_proc_info_t info;
    if (address < LOWEST_CODE || unw_get_proc_info_by_ip(unw_local_addr_space, address, &info, NULL))
        return (struct span){0};
    return (struct span){info.start_ip, info.end_ip};
}

static uintptr_t past_stub(uintptr_t target)
{
    struct span function = function_around(target);
    uintptr_t behind = function.end ? cpu_stub_target(target, function.end) : 0;
    return behind ? behind : target;
}

static bool leads_to(uintptr_t target, uintptr_t callee, int tail_calls)
{
    if (target == callee) return true;
    struct span function = tail_calls ? function_around(target) : (struct span){0};
    if (function.begin != target) return false;
    for (uintptr_t at = function.begin; at < function.end; at++) {
        uintptr_t next = cpu_jump_target(at, function.end);
        if (next && !span_holds(function, next) && leads_to(past_stub(next), callee, tail_calls - 1)) return true;
    }
    return false;
}

/* A frame pointer would point just below the return address above. */
SCANS_STACKS static bool frame_ends_at(const uintptr_t *slot, const uintptr_t *above)
{
    ucontext_t context = {0};
    frame_from_registers(&context, *slot, (uintptr_t)(slot + 1), (uintptr_t)(above - 1));
    unw_cursor_t cursor;
    unw_word_t sp;
    return !unw_init_local(&cursor, &context) && unw_step(&cursor) > 0 && !unw_get_reg(&cursor, UNW_REG_SP, &sp) &&
           sp == (uintptr_t)(above + 1);
}

/* A frame with a frame pointer ends wherever that is said to point, so only its callee's saved copy vouches for it. The
 * C library's calls through pointers mostly stay within it, and so nothing less will do below one of those. */
SCANS_STACKS static bool may_be_called_by_pointer(const uintptr_t *slot, const uintptr_t *above)
{
    return !is_system_code(*above) || slot[-1] == (uintptr_t)(above - 1) || !frame_ends_at(slot, above + 2);
}

SCANS_STACKS static void go_down(void *arg)
{
    struct search *search = arg;
    struct backtrace *trace = search->trace;
    const uintptr_t *top = (void *)(search->stack.end & -sizeof(uintptr_t)), *above = NULL;
    uintptr_t target = trace->entry;
    for (const uintptr_t *slot = top - 1; (uintptr_t)slot > search->stack.begin; slot--) {
        if (trace->count + 1 == trace->capacity || (uintptr_t)(above ? above : top) - (uintptr_t)slot > FRAME_SIZE_MAX)
            return;
        uintptr_t word = *slot;
        struct span function = word && !span_holds(search->stack, word) ? function_around(word - 1) : (struct span){0};
        uintptr_t next = function.end ? cpu_call_target(word) : 0;
        if (!next || (above && !frame_ends_at(slot, above))) continue;
        bool is_called = above && target == CALL_VIA_POINTER ? may_be_called_by_pointer(slot, above)
                                                             : leads_to(target, function.begin, TAIL_CALLS_MAX);
        if (!is_called) continue;
        trace->frames[trace->count++] = word - 1;
        above = slot;
        target = past_stub(next);
        if (!is_system_code(word)) search->last_target = target;
    }
}

void backtrace_from_search(struct backtrace *trace, struct span stack)
{
    struct search search = {trace, stack, 0};
    trace->is_inferred = true;
    if (!watchdog_try(go_down, &search)) trace->count = 0;
    /* The function that sleeps has made calls that are over, so all of libc's frames give way to the one called. */
    while (trace->count && is_system_code(trace->frames[trace->count - 1])) trace->count--;
    if (trace->count && search.last_target > CALL_VIA_POINTER) trace->frames[trace->count++] = search.last_target;
    for (size_t inner = 0, outer = trace->count; inner + 1 < outer; inner++, outer--) {
        uintptr_t frame = trace->frames[inner];
        trace->frames[inner] = trace->frames[outer - 1];
        trace->frames[outer - 1] = frame;
    }
}

#else

void backtrace_from_search(struct backtrace *trace, struct span stack)
{
    (void)stack;
    trace->is_inferred = true;
}

#endif
