/* Backtraces as people read them: with names, without the runtime's own frames, and with recursion folded. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <string.h>

#include "core/base/sanitizers.h"
#include "core/diag/backtrace_text.h"
#include "core/diag/watchdog.h"

enum { CACHE_BITS = 8, CYCLE_LONGEST = 16, LINES_MAX = 64, LAST_LINES = 12, RUNTIME_FRAMES_MAX = 16 };

struct symbol {
    uintptr_t address, in_file;
    const char *module; /* null if not known */
    unw_word_t offset;
    char name[256];
};

static struct symbol symbols[1 << CACHE_BITS];
static bool malloc_is_held;

void symbols_forget(void)
{
    malloc_is_held = false;
    memset(symbols, 0, sizeof symbols);
}

static void find_name(void *arg)
{
    struct symbol *symbol = arg;
    int error = unw_get_accessors(unw_local_addr_space)
                    ->get_proc_name(unw_local_addr_space, symbol->address, symbol->name, sizeof symbol->name,
                                    &symbol->offset, NULL);
    if (error && error != -UNW_ENOMEM) symbol->name[0] = 0; /* that one only says that the name was cut */
}

/* A look-up reads the module's file, so the latest are kept. */
static const struct symbol *look_up(uintptr_t address)
{
    struct symbol *symbol = &symbols[hash_bits(address, CACHE_BITS)];
    if (symbol->address == address) return symbol;
    *symbol = (struct symbol){.address = address};
    if (backtraces_can_be_had()) symbol->module = os_module_locate(address, &symbol->in_file);
    malloc_is_held = malloc_is_held || !watchdog_try(find_name, symbol);
    /* In a stripped library the nearest name is some other function's. */
    uintptr_t function = backtrace_function(address);
    if (malloc_is_held || (function != address && address - symbol->offset < function)) symbol->name[0] = 0;
    return symbol;
}

void module_show(char shown[NAME_SHOWN], const char *path)
{
    name_show(shown, *path ? basename(path) : program_invocation_short_name);
}

static void print_frame(struct output *out, const char *lead, uintptr_t address)
{
    const struct symbol *symbol = look_up(address);
    if (symbol->name[0])
        output_print(out, symbol->offset ? "    %s%s+%#lx" : "    %s%s", lead, symbol->name, symbol->offset);
    else
        output_print(out, "    %s%#lx", lead, address);
    if (symbol->module) {
        char shown[NAME_SHOWN];
        module_show(shown, symbol->module);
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

bool symbol_is_below_entry(const char *name)
{
    return !strcmp(name, "task_call") || !strcmp(name, "cpu_call_scrubbed") || !strcmp(name, "group_run_task");
}

/* How many of the innermost frames lie inside the cede call that the task is in. */
static size_t count_frames_in_call(const struct backtrace *trace)
{
    for (size_t i = 0; i < trace->count && i < RUNTIME_FRAMES_MAX; i++) {
        const char *name = look_up(trace->frames[i])->name;
        if (!strcmp(name, "cede_once_do")) break; /* what it calls is the program's */
        if (!strncmp(name, "cede_", strlen("cede_"))) return i;
    }
    return 0;
}

struct backtrace backtrace_from_call(const struct backtrace *trace)
{
    struct backtrace rest = *trace;
    size_t inside = count_frames_in_call(trace);
    rest.frames += inside;
    rest.count -= inside;
    return rest;
}

static void print_frames(struct output *out, const uintptr_t *frames, size_t count)
{
    for (size_t at = 0, lines = 0, length; at < count;) {
        if (lines >= LINES_MAX && count - at > LAST_LINES) {
            output_print(out, "    ... %zu more frames\n", count - at - LAST_LINES);
            at = count - LAST_LINES;
        }
        size_t repeats = find_cycle(frames + at, count - at, &length);
        for (size_t i = 0; i < length; i++) print_frame(out, "", frames[at + i]);
        if (repeats > 1 && length == 1) output_print(out, "    ... that frame %zu more times\n", repeats - 1);
        if (repeats > 1 && length > 1)
            output_print(out, "    ... those %zu frames %zu more times\n", length, repeats - 1);
        at += repeats * length;
        lines += length + (repeats > 1);
    }
}

void backtrace_print(struct output *out, const struct backtrace *trace)
{
    size_t end = trace->count;
    if (backtrace_reaches_task_entry(trace)) end -= 2;
    while (end && symbol_is_below_entry(look_up(trace->frames[end - 1])->name)) end--;
    size_t first = trace->is_in_cede_call ? count_frames_in_call(trace) : 0;
    if (first < end) print_frames(out, trace->frames + first, end - first);

    if (trace->is_inferred)
        output_print(out, "    %s: /proc withholds the thread's place, as it does after setuid\n",
                     trace->count ? "inferred from the stack" : "no backtrace");
    else if (!trace->count && !trace->complete)
        output_print(out, backtraces_can_be_had() ? "    no backtrace: the task could not be caught standing still\n"
                                                  : "    no backtrace: a stopped thread holds the loader's lock\n");
    if (trace->count == trace->capacity && !trace->complete) output_print(out, "    ... and more\n");
    /* A function that ends with a call leaves no frame. */
    if (trace->entry && (!end || backtrace_function(trace->frames[end - 1]) != trace->entry))
        print_frame(out, "its function is ", trace->entry);
    if (malloc_is_held) output_print(out, "    no names: a stopped thread holds malloc's lock\n");
}
