/* When a task comes onto a thread, the checker copies the thread's thread-locals and keys; when it waits, the checker
 * compares. The report comes as the wait ends, since only then can the task leave the runtime to make it. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/diag/backtrace_text.h"
#include "core/diag/inspect.h"
#include "core/diag/thread_check.h"
#include "core/sched/thread_state.h"
#include "preempt/safepoint.h"

enum { BLOCKS_MAX = 64, FRAMES_MAX = 64, VARIABLES_MAX = 256, REPORTS_MAX = 1024 };

struct thread_copy {
    void *keys[PTHREAD_KEYS_MAX]; /* glibc numbers them from 0, and gives null for one that does not exist */
    size_t block_count;
    struct tls_block blocks[BLOCKS_MAX];
    char bytes[];
};

/* ---- Comparing ---- */

static void add_write(struct thread_writes *writes, uintptr_t module, size_t begin, size_t end)
{
    if (writes->count < THREAD_WRITES_MAX) writes->list[writes->count++] = (struct thread_write){module, {begin, end}};
}

SCANS_STACKS static void compare_block(const struct tls_block *block, const char *copy, struct thread_writes *writes)
{
    const char *now = block->start;
    if (!os_is_readable((uintptr_t)now)) return; /* the task has unloaded the module */
    for (size_t at = 0; at < block->size; at++) {
        size_t begin = at;
        while (at < block->size && now[at] != copy[at]) at++;
        if (at > begin) add_write(writes, block->module, begin, at);
    }
}

void thread_check_find_writes(struct task *self, struct thread_writes *writes)
{
    const struct thread_copy *copy = self->m->thread_copy;
    writes->count = 0;
    if (!copy) return;
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++)
        if (pthread_getspecific(key) != copy->keys[key]) add_write(writes, 0, key, key + 1);
    const char *bytes = copy->bytes;
    for (size_t i = 0; i < copy->block_count; bytes += copy->blocks[i++].size)
        compare_block(&copy->blocks[i], bytes, writes);
}

/* ---- Copying ---- */

/* The C library, the allocator and the unwinder keep only caches there, and what cede moves with the task. */
static size_t list_checked_blocks(struct tls_block blocks[BLOCKS_MAX])
{
    struct span unwinder = os_module_around((uintptr_t)unw_backtrace);
    size_t kept = 0, count = os_tls_blocks(blocks, BLOCKS_MAX);
    for (size_t i = 0; i < count; i++)
        if (!is_system_code(blocks[i].module) && !span_holds(unwinder, blocks[i].module)) blocks[kept++] = blocks[i];
    return kept;
}

static void copy_thread(struct task *self)
{
    /* On a thread's first preemption of a movable task, the unwinder would set a key of its own. */
    if (CPU_HAS_QUICK_BACKTRACE && self->traits.movable) unw_backtrace((void *[1]){0}, 1);
    struct tls_block blocks[BLOCKS_MAX];
    size_t count = list_checked_blocks(blocks), size = sizeof(struct thread_copy);
    for (size_t i = 0; i < count; i++) size += blocks[i].size;
    /* The copy lasts as long as the M's record, which the leak checker does not scan unless told to. */
    if (!self->m->thread_copy) sanitizers_add_roots(&self->m->thread_copy, sizeof self->m->thread_copy);
    free(self->m->thread_copy);
    struct thread_copy *copy = self->m->thread_copy = malloc(size);
    if (!copy) return;
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++) copy->keys[key] = pthread_getspecific(key);
    copy->block_count = count;
    memcpy(copy->blocks, blocks, count * sizeof *blocks);
    char *bytes = copy->bytes;
    for (size_t i = 0; i < count; i++) bytes = mempcpy(bytes, blocks[i].start, blocks[i].size);
}

/* ---- Reporting; the inspection guards the tables ---- */

struct sighting {
    struct output out;
    const struct thread_writes *writes;
    uint64_t place;
    bool has_news;
};

/* A look-up reads the module's file, so the latest are kept. */
static const struct tls_variable *look_up(uintptr_t module, size_t offset)
{
    static struct {
        uintptr_t module;
        struct tls_variable variable;
    } known[VARIABLES_MAX];
    static size_t learned;
    for (size_t i = 0; i < learned && i < VARIABLES_MAX; i++)
        if (known[i].module == module && span_holds(known[i].variable.extent, offset)) return &known[i].variable;
    size_t slot = learned++ % VARIABLES_MAX;
    known[slot].module = module;
    known[slot].variable = os_tls_variable(module, offset);
    return &known[slot].variable;
}

/* Begins a line, unless this variable or key has been named at this place. */
static bool begin_line(struct sighting *sighting, uintptr_t module, size_t offset)
{
    static uint64_t reported[REPORTS_MAX];
    static size_t count;
    uint64_t mark = sighting->place ^ hash_bits(module + offset, 64);
    for (size_t i = 0; i < count; i++)
        if (reported[i] == mark) return false;
    if (count == REPORTS_MAX) return false;
    reported[count++] = mark;
    sighting->has_news = true;
    output_print(&sighting->out, "cede: thread state: ");
    output_task(&sighting->out, task_current()->id, task_current()->name);
    return true;
}

static void name_variables(struct sighting *sighting, const struct thread_write *write)
{
    for (size_t at = write->bytes.begin; at < write->bytes.end;) {
        const struct tls_variable *variable = look_up(write->module, at);
        at = variable->extent.end;
        if (!begin_line(sighting, write->module, variable->extent.begin)) continue;
        uintptr_t in_file;
        const char *path = os_module_locate(write->module, &in_file);
        char name[NAME_SHOWN], module[NAME_SHOWN];
        name_show(name, variable->name);
        name_show(module, *path ? basename(path) : program_invocation_short_name);
        if (*name)
            output_print(&sighting->out, " wrote the thread-local %s (%s) and then waited\n", name, module);
        else
            output_print(&sighting->out, " wrote the thread-local at offset %#lx (%s) and then waited\n",
                         variable->extent.begin, module);
    }
}

/* What is left is the backtrace that a dump would have shown during the wait. */
static void drop_own_frames(struct backtrace *trace)
{
    for (size_t i = 0; i < trace->count; i++) {
        if (backtrace_function(trace->frames[i]) != (uintptr_t)thread_state_switch) continue;
        trace->frames += i + 1;
        trace->count -= i + 1;
        trace->capacity -= i + 1;
        return;
    }
}

static void report_writes(void *arg)
{
    struct sighting *sighting = arg;
    uintptr_t frames[FRAMES_MAX];
    struct backtrace trace = {.frames = frames,
                              .capacity = FRAMES_MAX,
                              .is_in_cede_call = true,
                              .entry = (uintptr_t)task_current()->fiber->fn};
    backtrace_from_here(&trace);
    drop_own_frames(&trace);
    struct backtrace from_call = backtrace_from_call(&trace);
    sighting->place = backtrace_place(&from_call, true);
    for (size_t i = 0; i < sighting->writes->count; i++) {
        const struct thread_write *write = &sighting->writes->list[i];
        if (write->module)
            name_variables(sighting, write);
        else if (begin_line(sighting, 0, write->bytes.begin))
            output_print(&sighting->out, " set pthread key %lu and then waited\n", write->bytes.begin);
    }
    if (sighting->has_news) backtrace_print(&sighting->out, &trace);
}

static NOINLINE void report_to_stderr(const struct thread_writes *writes)
{
    struct sighting sighting = {.out.fd = STDERR_FILENO, .writes = writes};
    inspect_begin(NULL, false);
    backtraces_run(report_writes, &sighting);
    inspect_end();
    output_flush(&sighting.out);
}

void thread_check_watch(struct task *self, void *writes)
{
    if (writes && ((struct thread_writes *)writes)->count) report_to_stderr(writes);
    sanitizers_ignore_begin(); /* the tasks of a thread take turns with its copy */
    copy_thread(self);
    sanitizers_ignore_end();
}
