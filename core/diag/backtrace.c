/* Backtraces, from libunwind. It checks each address before it reads it, so a stack that changes under it gives a wrong
 * trace, which the caller notices, and never a crash. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <setjmp.h>
#include <string.h>

#include "core/diag/inspect.h"

#define WATCHDOG_PERIOD (500 * CEDE_MS)

enum { FRAME_POINTER_TRIES = 32, FRAME_POINTER_REACH = 8192, CYCLE_LONGEST = 16, LINES_MOST = 64, LAST_LINES = 12 };
enum { PERIODS_ASLEEP_AT_MOST = 3 };

enum { CACHE_BITS = 8 };

struct symbol {
    uintptr_t address, in_file;
    const char *module;
    unw_word_t offset;
    char name[256];
};

static struct symbol symbols[1 << CACHE_BITS];

/* ---- Giving up ---- */

static atomic_int running_on; /* a thread id */
static sigjmp_buf escape;
static volatile int periods_in_one_call; /* negative between calls that may block */
static bool stuck;

void unwinder_reset(void)
{
    stuck = false;
    memset(symbols, 0, sizeof symbols); /* a library may have been unloaded since */
}

bool unwinder_on_signal(void *context)
{
    int tid = PEEK(running_on);
    if (!tid || tid != os_thread_id()) return false;
    /* Found at one place in libc every time, it is asleep on a lock; jumping away from one it never got harms nothing.
     */
    static uintptr_t last_pc;
    static int64_t counted_at;
    if (periods_in_one_call < 0 || os_now() - counted_at < WATCHDOG_PERIOD / 2) return true;
    counted_at = os_now();
    periods_in_one_call = frame_pc(context) == last_pc ? periods_in_one_call + 1 : 1;
    last_pc = frame_pc(context);
    if (periods_in_one_call >= PERIODS_ASLEEP_AT_MOST) siglongjmp(escape, 1);
    return true;
}

bool unwinder_try(void (*call)(void *), void *arg)
{
    if (stuck) return false;
    if (sigsetjmp(escape, true)) {
        stuck = true;
    } else {
        periods_in_one_call = 0;
        call(arg);
    }
    periods_in_one_call = -1;
    return !stuck;
}

static void take_loader_lock(void *unused)
{
    os_module_around((uintptr_t)unused);
}

void unwinder_run(void (*fn)(void *), void *arg)
{
    periods_in_one_call = -1;
    POKE(running_on, os_thread_id());
    signal_mask mask = os_signals_set(SIGNALS_ALL & ~SIGNAL_BIT(SIGURG));
    int watchdog = preempt_handler_is_ready() ? os_urge_ticker_create(WATCHDOG_PERIOD) : -1;
    unwinder_try(take_loader_lock, NULL); /* libunwind would wait for it with signals blocked */
    fn(arg);
    if (watchdog >= 0) os_urge_timer_delete(watchdog);
    POKE(running_on, 0);
    os_signals_set(mask);
}

/* ---- Walking ---- */

static void walk(struct backtrace *trace, void *context, bool is_interrupted)
{
    trace->count = 0;
    trace->complete = false;
    unw_cursor_t cursor;
    if (stuck || unw_init_local2(&cursor, context, is_interrupted ? UNW_INIT_SIGNAL_FRAME : 0)) return;
    for (int more = 1; more > 0 && trace->count < trace->capacity;) {
        unw_word_t pc;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        if (!pc && trace->count) return;
        trace->frames[trace->count++] = pc - !is_interrupted;
        more = unw_step(&cursor);
        trace->complete = more == 0;
        is_interrupted = cpu_signal_stub() ? pc == cpu_signal_stub() : unw_is_signal_frame(&cursor) > 0;
    }
}

void backtrace_from_signal(struct backtrace *trace, void *context)
{
    walk(trace, context, true);
}

void backtrace_from_saved(struct backtrace *trace, void *sp)
{
    ucontext_t context = {0};
    frame_from_saved(&context, sp);
    walk(trace, &context, false);
}

void backtrace_from_here(struct backtrace *trace)
{
    unw_context_t context;
    unw_getcontext(&context);
    walk(trace, &context, false);
}

static bool reaches_task_entry(const struct backtrace *trace)
{
    return trace->count >= 2 && trace->complete &&
           backtrace_function(trace->frames[trace->count - 2]) == (uintptr_t)task_fiber_main;
}

static bool walk_sleeper(struct backtrace *trace, struct sleeping_place place, uintptr_t frame_pointer)
{
    ucontext_t context = {0};
    frame_from_registers(&context, place.pc, place.sp, frame_pointer);
    walk(trace, &context, true);
    return trace->count == trace->capacity || reaches_task_entry(trace);
}

void backtrace_from_sleeper(struct backtrace *trace, struct sleeping_place place, struct span stack)
{
    if (walk_sleeper(trace, place, 0) || !span_holds(stack, place.sp)) return;
    /* A frame pointer points at the one before it, further up the stack. The right guess leads to the task's entry. */
    uintptr_t end = (uintptr_t)min64((int64_t)stack.end, (int64_t)place.sp + FRAME_POINTER_REACH);
    int tries = 0;
    for (uintptr_t slot = place.sp; slot < end && tries < FRAME_POINTER_TRIES; slot += sizeof slot) {
        uintptr_t value = *(const uintptr_t *)slot;
        if (value <= slot || value > stack.end) continue;
        tries++;
        if (walk_sleeper(trace, place, slot)) return;
    }
    walk_sleeper(trace, place, 0);
}

uintptr_t backtrace_function(uintptr_t address)
{
    unw_proc_info_t info;
    return stuck || unw_get_proc_info_by_ip(unw_local_addr_space, address, &info, NULL) ? address : info.start_ip;
}

/* ---- Printing ---- */

static void look_up_now(void *arg)
{
    struct symbol *symbol = arg;
    symbol->module = os_module_locate(symbol->address, &symbol->in_file);
    int error = unw_get_accessors(unw_local_addr_space)
                    ->get_proc_name(unw_local_addr_space, symbol->address, symbol->name, sizeof symbol->name,
                                    &symbol->offset, NULL);
    /* In a stripped library the nearest name is some other function's. */
    uintptr_t function = backtrace_function(symbol->address);
    if ((error && error != -UNW_ENOMEM) || (function != symbol->address && symbol->address - symbol->offset < function))
        symbol->name[0] = 0;
}

/* A look-up reads the module's file, so the latest are kept. */
static const struct symbol *look_up(uintptr_t address)
{
    struct symbol *symbol = &symbols[hash_bits(address, CACHE_BITS)];
    if (symbol->address == address) return symbol;
    *symbol = (struct symbol){.address = address};
    if (!unwinder_try(look_up_now, symbol)) symbol->name[0] = 0;
    return symbol;
}

static void print_frame(struct output *out, uintptr_t address)
{
    const struct symbol *symbol = look_up(address);
    if (symbol->name[0])
        output_print(out, "    %s+%#lx", symbol->name, symbol->offset);
    else
        output_print(out, "    %#lx", address);
    if (symbol->module) {
        char kept[NAME_KEPT + 1], shown[NAME_SHOWN];
        name_keep(kept, *symbol->module ? basename(symbol->module) : program_invocation_short_name);
        name_show(shown, kept);
        output_print(out, " (%s+%#lx)", shown, symbol->in_file);
    }
    output_print(out, "\n");
}

/* How often the first `*length` frames come in a row, for the length that covers the most. */
static size_t find_cycle(const uintptr_t *frames, size_t count, size_t *length)
{
    size_t best = 1;
    *length = 1;
    for (size_t period = 1; period <= CYCLE_LONGEST && 3 * period <= count; period++) {
        size_t same = period;
        while (same < count && frames[same] == frames[same - period]) same++;
        if (same / period < 3 || same / period * period <= best * *length) continue;
        best = same / period;
        *length = period;
    }
    return best;
}

/* Leaves out what lies inside the cede call that the task is in, and what lies below its entry function. */
static struct backtrace without_runtime_frames(struct backtrace trace)
{
    enum { RUNTIME_FRAMES_MOST = 16 };
    static const char *const below_entry[] = {"task_call", "cpu_call_scrubbed", "group_run_task"};
    if (reaches_task_entry(&trace)) trace.count -= 2;
    for (size_t i = 3; i-- && trace.count > 1;)
        for (size_t j = 0; j < sizeof below_entry / sizeof *below_entry; j++)
            if (trace.count > 1 && !strcmp(look_up(trace.frames[trace.count - 1])->name, below_entry[j])) trace.count--;
    for (size_t i = 0; i < trace.count && i < RUNTIME_FRAMES_MOST; i++) {
        const char *name = look_up(trace.frames[i])->name;
        if (!strncmp(name, "cede_", strlen("cede_")))
            return (struct backtrace){trace.frames + i, trace.count - i, 0, trace.complete};
    }
    return trace;
}

void backtrace_print(struct output *out, const struct backtrace *whole)
{
    if (!whole->count) {
        output_print(out, stuck ? "    no backtrace: a stopped thread holds a lock that the unwinder needs\n"
                                : "    no backtrace\n");
        return;
    }
    struct backtrace trace = without_runtime_frames(*whole);
    for (size_t at = 0, lines = 0, length; at < trace.count;) {
        if (lines >= LINES_MOST && trace.count - at > LAST_LINES) {
            output_print(out, "    ... %zu more frames\n", trace.count - at - LAST_LINES);
            at = trace.count - LAST_LINES;
        }
        size_t repeats = find_cycle(trace.frames + at, trace.count - at, &length);
        for (size_t i = 0; i < length; i++) print_frame(out, trace.frames[at + i]);
        if (repeats > 1 && length == 1) output_print(out, "    ... that frame %zu more times\n", repeats - 1);
        if (repeats > 1 && length > 1)
            output_print(out, "    ... those %zu frames %zu more times\n", length, repeats - 1);
        at += repeats * length;
        lines += length + (repeats > 1);
    }
    if (whole->count == whole->capacity && !whole->complete) output_print(out, "    ... and more\n");
}
