/* The profile, as folded stacks: a line is "group;task;outer;inner COUNT".
 *
 * Readers add up lines that repeat. So equal stacks are counted in a table of a fixed size, which is appended to the
 * file and emptied when it is full, and from time to time, since many programs end by a signal. */
#include "core/diag/profile_file.h"

#include <stdio.h>
#include <string.h>

#include "core/base/settings.h"
#include "core/diag/function_names.h"
#include "core/diag/inspect.h"
#include "core/diag/sampler.h"
#include "core/sched/start.h"
#include "platform/file.h"
#include "platform/kernel.h"
#include "preempt/handler.h"

/* Between these, the wait for the next write is a tenth of the run so far. */
#define WRITE_PERIOD_MIN CEDE_SEC
#define WRITE_PERIOD_MAX (60 * CEDE_SEC)

enum { FRAMES_MAX = 128, INDEX_BITS = 14, STACKS_MAX = 1 << (INDEX_BITS - 1), TEXT_SIZE = 2 << 20 };
enum { COUNT_SIZE = sizeof " 18446744073709551615\n" };
enum { LINE_SIZE = (SAMPLE_GROUPS_MAX + FRAMES_MAX + 2) * SYMBOL_SIZE * 4 + COUNT_SIZE };

static struct {
    size_t stack_count, text_used;
    struct tally {
        char *text; /* with room for the count after it */
        size_t length;
        uint64_t periods;
    } stacks[STACKS_MAX];
    struct tally *index[1 << INDEX_BITS];
    char text[TEXT_SIZE];
} * table;

static int fd;
static int64_t began, next_write;

static void give_up(int error)
{
    sampler_stop();
    report("CEDE_PROFILE: cannot write \"%.200s\" (%s); going on without a profile", settings.profile_path,
           strerrordesc_np(-error));
}

void profile_open(void)
{
    if (!settings.profile_path[0]) return;
    if (sanitizers_forbid_signals()) {
        report("CEDE_PROFILE: cede sends no signals under TSan or Valgrind; going on without a profile");
        return;
    }
    if (os_kernel_kind() != KERNEL_CURRENT) {
        report("CEDE_PROFILE: on %s a signal could interrupt system calls; going on without a profile",
               os_kernel_name());
        return;
    }
    table = os_map_sparse(sizeof *table);
    fd = table && sampler_start() ? os_file_create_shared(settings.profile_path) : -ENOMEM;
    if (fd < 0) give_up(fd);
    began = os_now();
    next_write = began + WRITE_PERIOD_MIN;
}

/* ---- The table ---- */

/* A write for each line, so that lines stay whole beside those of another process. */
static void write_table(void)
{
    for (struct tally *stack = table->stacks; stack < table->stacks + table->stack_count && sampler_is_on(); stack++) {
        int added = snprintf(stack->text + stack->length, COUNT_SIZE, " %lu\n", stack->periods);
        int error = output_write(fd, stack->text, stack->length + (size_t)added);
        if (error) give_up(error);
    }
    if (table->stack_count) memset(table->index, 0, sizeof table->index);
    table->stack_count = table->text_used = 0;
}

/* Where the next stack's text is to be put. */
static char *begin_stack(void)
{
    if (table->stack_count == STACKS_MAX || TEXT_SIZE - table->text_used < LINE_SIZE) write_table();
    return table->text + table->text_used;
}

static void count_stack(const char *end, uint64_t periods)
{
    char *text = table->text + table->text_used;
    size_t length = (size_t)(end - text);
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++) hash = hash * 31 + (unsigned char)text[i];
    size_t slot = hash_bits(hash, INDEX_BITS);
    for (struct tally *other; (other = table->index[slot]); slot = (slot + 1) % (1 << INDEX_BITS)) {
        if (other->length != length || memcmp(other->text, text, length) != 0) continue;
        other->periods += periods;
        return;
    }
    table->index[slot] = &table->stacks[table->stack_count++];
    *table->index[slot] = (struct tally){text, length, periods};
    table->text_used += length + COUNT_SIZE;
}

/* ---- From a sample to its text ---- */

/* Adds the frame and a semicolon. Readers trim a line, and skip one that starts with a hash sign. */
static char *add_frame(char *end, const char *name)
{
    for (const char *c = name; *c; c++) {
        if (*c == ';' || (unsigned char)*c < ' ' || (c == name && (*c == ' ' || *c == '#')))
            end += snprintf(end, sizeof "\\xff", "\\x%02x", *c);
        else
            *end++ = *c;
    }
    *end = ';';
    return end + 1;
}

static char *add_name(char *end, const char *name)
{
    char shown[NAME_SHOWN];
    name_show(shown, name);
    return add_frame(end, shown);
}

/* Adds at least one, since readers take a number at the end of the last frame for a second count. */
static char *add_functions(char *end, struct cpu_sample *sample)
{
    uintptr_t frames[FRAMES_MAX];
    struct backtrace trace = {.frames = frames, .capacity = FRAMES_MAX};
    struct span copy = {(uintptr_t)sample->stack, (uintptr_t)(sample->stack + sample->stack_words)};
    if (sample->stack_words) backtrace_from_copy(&trace, &sample->context, copy);
    if (!trace.count) frames[trace.count++] = frame_pc(&sample->context);

    size_t count = trace.count;
    if (backtrace_reaches_task_entry(&trace)) {
        for (count -= count > 2 ? 2 : 1; count > 1 && symbol_is_below_entry(function_name_at(frames[count - 1]));)
            count--;
    } else if (sample->has_task) {
        end = add_frame(end, "[truncated]");
    }
    while (count) end = add_frame(end, function_name_at(frames[--count]));
    return end;
}

static void count_sample(struct cpu_sample *sample)
{
    char *end = begin_stack();
    for (size_t i = sample->group_count; i--;) end = add_name(end, sample->groups[i]);
    end = add_name(end, !sample->has_task ? "[scheduler]" : sample->task[0] ? sample->task : "[unnamed]");
    count_stack(add_functions(end, sample) - 1, sample->periods);
}

static void count_samples(void *unused)
{
    (void)unused;
    function_names_refresh();
    sampler_drain(count_sample);
}

static void collect(void)
{
    if (sampler_has_samples()) {
        inspect_begin(NULL, false);
        backtraces_run(count_samples, NULL);
        inspect_end();
    }
    uint64_t lost = sampler_take_lost();
    if (lost) count_stack(stpcpy(begin_stack(), "[lost]"), lost);
}

void profile_drain(int64_t now)
{
    collect();
    if (now < next_write) return;
    next_write = now + min64(max64((now - began) / 10, WRITE_PERIOD_MIN), WRITE_PERIOD_MAX);
    write_table();
    if (runtime_is_started() && !handler_is_installed())
        REPORT_ONCE("CEDE_PROFILE: the program replaced the SIGURG handler, so the profile gets no more samples");
}

void profile_close(void)
{
    if (!sampler_is_on()) return;
    collect();
    write_table();
}
