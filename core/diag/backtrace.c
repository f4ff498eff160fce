/* Backtraces, from libunwind. A stack that changes under it gives a wrong trace, and not a crash. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <string.h>

#include "core/diag/backtrace.h"
#include "core/diag/backtrace_text.h"
#include "core/diag/inspect.h"
#include "core/diag/watchdog.h"
#include "core/sync/go.h"

enum { FRAME_POINTER_TRIES = 32, FRAME_POINTER_REACH = 128 << 10 };
enum { SHAPES = 64, SHAPE_FRAMES_MAX = 64, SHAPE_MARKS_MAX = 192, SHAPE_WORDS_MAX = 1 << 13 };

/* A saved stack that has been unwound. Another as deep, with the same return addresses in the same places, has the
 * same backtrace, and seeing that is many times quicker than unwinding it. */
struct shape {
    size_t words, mark_count, frame_count;
    struct {
        uint16_t word, frame;
    } marks[SHAPE_MARKS_MAX];
    uintptr_t frames[SHAPE_FRAMES_MAX];
};

static struct shape shapes[SHAPES];
static size_t shapes_learned;
static enum { UNTRIED, AVAILABLE, HELD_FOR_GOOD } loader_lock;

void backtraces_run(void (*fn)(void *), void *arg)
{
    /* Locks may have been released since the last report, and libraries unloaded. */
    loader_lock = UNTRIED;
    shapes_learned = 0;
    symbols_forget();
    watchdog_run(fn, arg);
}

static void take_loader_lock(void *unused)
{
    os_module_around((uintptr_t)unused);
}

bool backtraces_can_be_had(void)
{
    /* Tried first, since libunwind would wait for it with the watchdog's signal blocked. */
    if (loader_lock == UNTRIED) loader_lock = watchdog_try(take_loader_lock, NULL) ? AVAILABLE : HELD_FOR_GOOD;
    return loader_lock == AVAILABLE;
}

void backtraces_forget_modules(void)
{
    unw_flush_cache(unw_local_addr_space, 0, 0);
}

struct walk {
    struct backtrace *trace;
    void *context;
    bool is_interrupted;
    struct span bounds; /* of the stack pointer */
    unw_word_t sp;
};

static void step_through(void *arg)
{
    struct walk *walk = arg;
    struct backtrace *trace = walk->trace;
    unw_cursor_t cursor;
    if (unw_init_local2(&cursor, walk->context, walk->is_interrupted ? UNW_INIT_SIGNAL_FRAME : 0)) return;
    for (int more = 1; more > 0 && trace->count < trace->capacity;) {
        unw_word_t pc;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        if (!pc && trace->count) return;
        unw_get_reg(&cursor, UNW_REG_SP, &walk->sp);
        if (!span_holds(walk->bounds, walk->sp)) return;
        trace->frames[trace->count++] = pc - !walk->is_interrupted;
        more = unw_step(&cursor);
        trace->complete = more == 0;
        walk->is_interrupted = cpu_signal_stub() ? pc == cpu_signal_stub() : unw_is_signal_frame(&cursor) > 0;
    }
}

/* Returns the stack pointer of the last frame that it found. */
static uintptr_t walk_within(struct backtrace *trace, void *context, bool is_interrupted, struct span bounds)
{
    struct walk state = {trace, context, is_interrupted, bounds, 0};
    trace->count = 0;
    trace->complete = false;
    if (backtraces_can_be_had()) watchdog_try(step_through, &state);
    return state.sp;
}

static uintptr_t walk(struct backtrace *trace, void *context, bool is_interrupted)
{
    return walk_within(trace, context, is_interrupted, (struct span){0, UINTPTR_MAX});
}

SCANS_STACKS void stack_copy_words(void *to, const void *from, size_t size, struct span live, const void *copy)
{
    typedef uintptr_t __attribute__((may_alias)) word;
    for (size_t i = 0; i < size / sizeof(word); i++) {
        uintptr_t value = ((const word *)from)[i];
        ((word *)to)[i] = span_holds(live, value) ? value - live.begin + (uintptr_t)copy : value;
    }
}

void backtrace_from_copy(struct backtrace *trace, void *context, struct span copy)
{
    copy.end++; /* the outermost frame may be empty */
    walk_within(trace, context, true, copy);
}

void backtrace_from_signal(struct backtrace *trace, void *context)
{
    walk(trace, context, true);
}

void backtrace_from_here(struct backtrace *trace)
{
    unw_context_t context;
    unw_getcontext(&context);
    walk(trace, &context, false);
}

bool backtrace_reaches_task_entry(const struct backtrace *trace)
{
    return trace->count >= 2 && trace->complete &&
           backtrace_function(trace->frames[trace->count - 2]) == (uintptr_t)task_fiber_main;
}

static uintptr_t walk_sleeper(struct backtrace *trace, struct sleeping_place place, uintptr_t frame_pointer)
{
    ucontext_t context = {0};
    frame_from_registers(&context, place.pc, place.sp, frame_pointer);
    return walk(trace, &context, true);
}

static bool is_as_long_as_can_be(const struct backtrace *trace)
{
    return trace->count == trace->capacity || backtrace_reaches_task_entry(trace);
}

SCANS_STACKS void backtrace_from_sleeper(struct backtrace *trace, struct sleeping_place place, struct span stack)
{
    uintptr_t stuck_at = walk_sleeper(trace, place, 0);
    if (is_as_long_as_can_be(trace) || !stuck_at || !span_holds(stack, stuck_at)) return;
    /* A frame pointer points just below a return address. The right guess leads to the task's entry. */
    const uintptr_t *end = (void *)min64((int64_t)stack.end, (int64_t)stuck_at + FRAME_POINTER_REACH);
    int tries = 0;
    for (const uintptr_t *slot = (void *)stuck_at; slot + 1 < end && tries < FRAME_POINTER_TRIES; slot++) {
        if (!slot[1] || backtrace_function(slot[1]) == slot[1]) continue;
        tries++;
        walk_sleeper(trace, place, (uintptr_t)slot);
        if (is_as_long_as_can_be(trace)) return;
    }
    walk_sleeper(trace, place, 0);
}

SCANS_STACKS static bool has_shape(const uintptr_t *stack, size_t words, const struct shape *shape)
{
    if (shape->words != words) return false;
    for (size_t i = 0; i < shape->mark_count; i++)
        if (stack[shape->marks[i].word] != shape->frames[shape->marks[i].frame] + 1) return false;
    return true;
}

/* Marks every word that holds one of the return addresses. A stale copy among them can only prevent a match. */
SCANS_STACKS static void learn_shape(const uintptr_t *stack, size_t words, const struct backtrace *trace)
{
    if (!trace->complete || trace->count > SHAPE_FRAMES_MAX || words > SHAPE_WORDS_MAX) return;
    struct shape shape = {.words = words, .frame_count = trace->count};
    memcpy(shape.frames, trace->frames, trace->count * sizeof *trace->frames);
    size_t found_in_order = 0;
    for (size_t word = 0; word < words; word++) {
        size_t frame = 0;
        while (frame < trace->count && stack[word] != shape.frames[frame] + 1) frame++;
        if (frame == trace->count) continue;
        if (shape.mark_count == SHAPE_MARKS_MAX) return;
        shape.marks[shape.mark_count].word = (uint16_t)word;
        shape.marks[shape.mark_count++].frame = (uint16_t)frame;
        found_in_order += found_in_order < trace->count && shape.frames[frame] == shape.frames[found_in_order];
    }
    if (found_in_order == trace->count) shapes[shapes_learned++ % SHAPES] = shape;
}

void backtrace_from_saved(struct backtrace *trace, void *sp, struct span stack)
{
    size_t words = span_holds(stack, (uintptr_t)sp) ? (stack.end - (uintptr_t)sp) / sizeof(uintptr_t) : 0;
    for (size_t i = 0; i < shapes_learned && i < SHAPES; i++) {
        if (shapes[i].frame_count > trace->capacity || !has_shape(sp, words, &shapes[i])) continue;
        trace->count = shapes[i].frame_count;
        trace->complete = true;
        memcpy(trace->frames, shapes[i].frames, trace->count * sizeof *trace->frames);
        return;
    }
    ucontext_t context = {0};
    frame_from_saved(&context, sp);
    walk(trace, &context, false);
    learn_shape(sp, words, trace);
}

uintptr_t backtrace_function(uintptr_t address)
{
    unw_proc_info_t info;
    if (!backtraces_can_be_had() || unw_get_proc_info_by_ip(unw_local_addr_space, address, &info, NULL)) return address;
    return info.start_ip;
}

uint64_t backtrace_place(const struct backtrace *trace, bool by_function)
{
    uint64_t hash = trace->entry;
    for (size_t i = 0; i < trace->count; i++) {
        hash *= UINT64_C(0x9e3779b97f4a7c15);
        hash ^= (hash >> 32) + (by_function && !i ? backtrace_function(trace->frames[i]) : trace->frames[i]);
    }
    return hash;
}
