/* Looking at tasks from outside while they run on: what each is doing, and where. */
#pragma once

#include "core/diag/diag.h"
#include "core/diag/output.h"
#include "core/wait.h"

/* ---- backtrace.c ---- */

struct backtrace {
    uintptr_t *frames; /* each an address inside the instruction that is running or calling */
    size_t count, capacity;
    bool complete; /* it reaches the outermost frame */
};

/* Calls fn, which may use the functions below, under a watchdog. If libunwind needs a lock that is held for good,
 * backtraces are empty and frames have no names until unwinder_reset. */
void unwinder_run(void (*fn)(void *), void *arg);
void unwinder_reset(void);

/* Under unwinder_run: makes a call that may block on a lock, and abandons it if it does so for good. */
bool unwinder_try(void (*call)(void *), void *arg);

/* For the SIGURG handler. True if this thread is inside unwinder_run, which it may leave by a jump. */
bool unwinder_on_signal(void *context);

void backtrace_from_signal(struct backtrace *trace, void *context);
void backtrace_from_saved(struct backtrace *trace, void *sp);
void backtrace_from_here(struct backtrace *trace);

/* `stack` bounds the search for the frame pointer, which the kernel does not tell. */
void backtrace_from_sleeper(struct backtrace *trace, struct sleeping_place place, struct span stack);

/* Writes a line a frame, without the runtime's own, and with recursion folded. */
void backtrace_print(struct output *out, const struct backtrace *trace);

/* The start of the function that holds the address. */
uintptr_t backtrace_function(uintptr_t address);

/* ---- inspect.c ---- */

enum task_state { TASK_NEW, TASK_RUNNABLE, TASK_RUNNING, TASK_PREEMPTED, TASK_BLOCKED, TASK_WAITING };

struct snapshot {
    uint64_t id;
    char name[NAME_KEPT + 1];
    enum task_state state;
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

/* False if the task has ended. With a trace to fill, call it under unwinder_run. */
bool inspect_task(struct task *task, struct snapshot *snapshot, struct backtrace *trace);

/* "running", or "waiting on chan receive". */
void snapshot_print_state(struct output *out, const struct snapshot *snapshot);

/* ---- dump.c, crash.c, hogs.c, schedtrace.c, deadlock.c ---- */

/* Between inspect_begin and inspect_end. */
void dump_tasks(struct output *out);

void crash_handlers_install(void);
void hogs_look(int64_t now);
void schedtrace_print(int64_t elapsed);

/* Has the reporter finish the trace file, and waits a moment for that. */
void reporter_finish(void);
