/* Looking at tasks from outside while they run on: what each is doing, and where.
 *
 * A report may be wanted while a stopped thread holds any lock, the runtime's own included. So reports stop nothing,
 * read the scheduler's state without its lock, get their memory from mmap, and give up on libunwind if it blocks. */
#pragma once

#include "core/diag/backtrace.h"
#include "core/diag/output.h"
#include "core/sched/wait.h"

/* A task's state, with what the kernel and its wait add to it. */
enum shown_state { SHOWN_NEW, SHOWN_RUNNABLE, SHOWN_RUNNING, SHOWN_PREEMPTED, SHOWN_BLOCKED, SHOWN_WAITING };

struct snapshot {
    uint64_t id;
    uint64_t group; /* see group_shown_for */
    char name[NAME_KEPT + 1];
    enum shown_state state;
    enum wait_reason reason; /* these three if it is waiting */
    const void *object;
    int64_t deadline;
    int64_t since; /* 0 if not known */
    int tid;       /* 0 if it has no thread */
};

/* One inspection goes on at a time. `context` is the signal's, if this is a handler. If `urgent`, the wait for another
 * is short, after which this one goes ahead regardless. */
void inspect_begin(void *context, bool urgent);
void inspect_end(void);

/* False if the task has ended. With a trace to fill, call it under backtraces_run. */
bool inspect_task(struct task *task, struct snapshot *snapshot, struct backtrace *trace);

/* "running", or "waiting (chan receive)". */
void snapshot_print_state(struct output *out, const struct snapshot *snapshot);

/* For the SIGURG handler, with each signal of cede's. True if it must do no more. */
bool inspect_on_signal(struct task *task, void *context);
