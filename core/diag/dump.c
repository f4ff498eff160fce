/* The list of every task. Those in the same state with the same backtrace are folded into one entry. */
#include <string.h>

#include "core/diag/backtrace_text.h"
#include "core/diag/dump.h"
#include "core/diag/groups.h"
#include "core/diag/inspect.h"

enum { FRAMES_MAX = 256, LISTED_MAX = 5, FOLDS_BITS = 12, FOLDS_MAX = 1 << (FOLDS_BITS - 1) };

struct fold {
    size_t count;
    uint64_t place, lowest_id, highest_id;
    int64_t earliest, latest;
    struct snapshot listed[LISTED_MAX];
    struct backtrace trace;
    uintptr_t frames[FRAMES_MAX];
};

struct dump {
    struct output *out;
    size_t tasks, fold_count;
    struct fold *index[1 << FOLDS_BITS];
    struct fold folds[FOLDS_MAX + 1]; /* in the order found; the one after the last is scratch */
};

static void print_task(struct output *out, const struct snapshot *task, int64_t now)
{
    output_task(out, task->id, task->name);
    output_print(out, ": ");
    snapshot_print_state(out, task);
    if (task->state == SHOWN_WAITING && task->reason == WAIT_FD)
        output_print(out, " on fd %d", (int)(intptr_t)task->object);
    else if (task->state == SHOWN_WAITING && task->object)
        output_print(out, " on %p", task->object);
    if (task->since) {
        output_print(out, " for ");
        output_duration(out, now - task->since);
    }
    if (task->state == SHOWN_WAITING && task->deadline != CEDE_FOREVER) {
        output_print(out, ", deadline in ");
        output_duration(out, task->deadline - now);
    }
    if (task->group) output_print(out, ", in group %lu", task->group);
    output_print(out, task->tid ? ", on thread %d\n" : "\n", task->tid);
}

static void print_fold(struct output *out, const struct fold *fold, int64_t now)
{
    output_print(out, fold->count > 1 ? "\n%zu tasks with one backtrace:\n" : "\n", fold->count);
    for (size_t i = 0; i < fold->count && i < LISTED_MAX; i++) print_task(out, &fold->listed[i], now);
    if (fold->count > LISTED_MAX) {
        output_print(out, "and %zu more; ids from %lu to %lu", fold->count - LISTED_MAX, fold->lowest_id,
                     fold->highest_id);
        if (fold->earliest) {
            output_print(out, ", for between ");
            output_duration(out, now - fold->latest);
            output_print(out, " and ");
            output_duration(out, now - fold->earliest);
        }
        output_print(out, "\n");
    }
    backtrace_print(out, &fold->trace);
}

static bool is_alike(const struct fold *a, const struct fold *b)
{
    return a->listed->state == b->listed->state && a->listed->reason == b->listed->reason && a->place == b->place;
}

static struct fold **find_fold(struct dump *dump, const struct fold *like)
{
    size_t slot = hash_bits(like->place, FOLDS_BITS);
    while (dump->index[slot] && !is_alike(dump->index[slot], like)) slot = (slot + 1) % (1 << FOLDS_BITS);
    return &dump->index[slot];
}

/* Empties the fold into an earlier one that is alike, and says whether there was one. */
static bool merge_or_index(struct dump *dump, struct fold *fold)
{
    struct fold **slot = find_fold(dump, fold), *into = *slot;
    if (!into) {
        *slot = fold;
        return false;
    }
    for (size_t i = 0; i < fold->count && into->count + i < LISTED_MAX; i++)
        into->listed[into->count + i] = fold->listed[i];
    if (fold->lowest_id < into->lowest_id) into->lowest_id = fold->lowest_id;
    if (fold->highest_id > into->highest_id) into->highest_id = fold->highest_id;
    into->earliest = min64(into->earliest, fold->earliest);
    into->latest = max64(into->latest, fold->latest);
    into->count += fold->count;
    fold->count = 0;
    return true;
}

/* Tasks that wait in one call may have taken different paths inside it. Finding the call takes names, which are too
 * slow to look up for each task. */
static void merge_by_call(struct dump *dump)
{
    memset(dump->index, 0, sizeof dump->index);
    for (struct fold *fold = dump->folds; fold < dump->folds + dump->fold_count; fold++) {
        if (!fold->trace.is_in_cede_call) continue;
        struct backtrace shown = backtrace_from_call(&fold->trace);
        fold->place = backtrace_place(&shown, true);
        merge_or_index(dump, fold);
    }
}

static void print_folds(struct dump *dump)
{
    merge_by_call(dump);
    for (size_t i = 0; i < dump->fold_count; i++)
        if (dump->folds[i].count) print_fold(dump->out, &dump->folds[i], os_now());
    dump->fold_count = 0;
    memset(dump->index, 0, sizeof dump->index);
}

static bool add_task(struct task *task, void *arg)
{
    struct dump *dump = arg;
    struct fold *fold = &dump->folds[dump->fold_count];
    fold->trace = (struct backtrace){.frames = fold->frames, .capacity = FRAMES_MAX};
    if (!inspect_task(task, fold->listed, &fold->trace)) return true;
    fold->count = 1;
    fold->lowest_id = fold->highest_id = fold->listed->id;
    fold->earliest = fold->latest = fold->listed->since;
    fold->place = backtrace_place(&fold->trace, fold->listed->state == SHOWN_PREEMPTED);
    if (!merge_or_index(dump, fold)) dump->fold_count++;
    dump->tasks++;
    if (dump->fold_count == FOLDS_MAX) print_folds(dump);
    return !dump->out->error;
}

static void write_dump(void *arg)
{
    struct dump *dump = arg;
    groups_print(dump->out, "");
    tasks_visit(add_task, dump);
    print_folds(dump);
    output_print(dump->out, "\ncede: %zu %s in all\n", dump->tasks, dump->tasks == 1 ? "task" : "tasks");
}

void dump_tasks(struct output *out)
{
    struct dump *dump = os_map_sparse(sizeof *dump);
    if (!dump) {
        output_print(out, "cede: no memory for a list of the tasks\n");
        return;
    }
    dump->out = out;
    backtraces_run(write_dump, dump);
    os_unmap(dump, sizeof *dump);
}

int cede_dump(int fd)
{
    static struct output out; /* a task's stack may be small; the inspection guards it */
    int saved_errno = errno;
    runtime_configure();
    cede_blocking_begin();
    inspect_begin(NULL, false);
    out = (struct output){.fd = fd};
    output_print(&out, "cede: every task\n");
    if (runtime_is_started()) dump_tasks(&out);
    output_flush(&out);
    int error = out.error;
    inspect_end();
    cede_blocking_end();
    *cede_errno_location() = saved_errno;
    return error;
}
