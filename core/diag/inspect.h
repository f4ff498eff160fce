/* Looking at tasks from outside while they run on: what each is doing, and where. */
#pragma once

#include "core/diag/diag.h"
#include "core/diag/output.h"
#include "core/sched/wait.h"

/* ---- watchdog.c ---- */

/* Calls fn, with no signal open but the watchdog's. */
void watchdog_run(void (*fn)(void *), void *arg);

/* Under watchdog_run: makes a call, and gives false if it was abandoned, for blocking for good or faulting. */
bool watchdog_try(void (*call)(void *), void *arg);

/* For the handlers of SIGURG and faults. True if this thread is inside watchdog_run. They may leave by a jump. */
bool watchdog_on_fault(void);
bool watchdog_on_signal(void *context);

/* ---- backtrace.c, backtrace_text.c ---- */

struct backtrace {
    uintptr_t *frames; /* each an address inside the instruction that is running or calling */
    size_t count, capacity;
    bool complete;        /* it reaches the outermost frame */
    bool is_in_cede_call; /* so the innermost frames are the runtime's, and of no interest */
    uintptr_t entry;      /* the task's function */
};

/* During an inspection: calls fn, which may use the functions below, under the watchdog. */
void backtraces_run(void (*fn)(void *), void *arg);

void symbols_forget(void);

/* False if the loader's lock is held for good. Backtraces are then empty. */
bool backtraces_can_be_had(void);

void backtrace_from_signal(struct backtrace *trace, void *context);
void backtrace_from_here(struct backtrace *trace);

/* Only a context that lies in `stack` is compared with those unwound before, which reads it unchecked. */
void backtrace_from_saved(struct backtrace *trace, void *sp, struct span stack);

/* `stack` bounds the search for the frame pointer, which the kernel does not tell. */
void backtrace_from_sleeper(struct backtrace *trace, struct sleeping_place place, struct span stack);

bool backtrace_reaches_task_entry(const struct backtrace *trace);

/* The start of the function that holds the address; the address itself if there is none. */
uintptr_t backtrace_function(uintptr_t address);

/* A hash of the whole. Tasks in one loop are found at different instructions; with `by_function` those count as one. */
uint64_t backtrace_place(const struct backtrace *trace, bool by_function);

/* A view of the trace without the frames inside the cede call that it is in. */
struct backtrace backtrace_from_call(const struct backtrace *trace);

/* Writes a line a frame. */
void backtrace_print(struct output *out, const struct backtrace *trace);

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

/* False if the task has ended. With a trace to fill, call it under backtraces_run. */
bool inspect_task(struct task *task, struct snapshot *snapshot, struct backtrace *trace);

/* "running", or "waiting (chan receive)". */
void snapshot_print_state(struct output *out, const struct snapshot *snapshot);

/* ---- dump.c, crash.c, hogs.c, schedtrace.c, deadlock.c ---- */

/* Between inspect_begin and inspect_end. */
void dump_tasks(struct output *out);

void crash_handlers_install(void);
void hogs_look(int64_t now);
void schedtrace_print(int64_t elapsed);

/* Has the reporter finish the trace file, and waits a moment for that. */
void reporter_finish(void);
