/* Unwinding the stack of any task. */
#pragma once

#include "core/base/base.h"

struct backtrace {
    uintptr_t *frames; /* each an address inside the instruction that is running or calling */
    size_t count, capacity;
    bool complete;        /* it reaches the outermost frame */
    bool is_in_cede_call; /* so the innermost frames are the runtime's, and of no interest */
    bool is_inferred;     /* from the stack's contents, for want of a stack pointer */
    uintptr_t entry;      /* the task's function */
};

/* During an inspection: calls fn, which may use the functions below, under the watchdog. */
void backtraces_run(void (*fn)(void *), void *arg);

/* False if the loader's lock is held for good. Backtraces are then empty. */
bool backtraces_can_be_had(void);

/* Drops what the unwinder has cached, for when a module has been unloaded. */
void backtraces_forget_modules(void);

void backtrace_from_signal(struct backtrace *trace, void *context);
void backtrace_from_here(struct backtrace *trace);

/* Copies `size` bytes of a stack or of registers. Words that point into `live` are moved to point into its copy. */
void stack_copy_words(void *to, const void *from, size_t size, struct span live, const void *copy);

/* From a signal's context and a stack that were copied so. The trace ends where the copy does. */
void backtrace_from_copy(struct backtrace *trace, void *context, struct span copy);

/* Only a context that lies in `stack` is compared with those unwound before, which reads it unchecked. */
void backtrace_from_saved(struct backtrace *trace, void *sp, struct span stack);

/* `stack` bounds the search for the frame pointer, which the kernel does not tell. */
void backtrace_from_sleeper(struct backtrace *trace, struct sleeping_place place, struct span stack);

bool backtrace_reaches_task_entry(const struct backtrace *trace);

/* The start of the function that holds the address; the address itself if there is none. */
uintptr_t backtrace_function(uintptr_t address);

/* A hash of the whole. Tasks in one loop are found at different instructions; with `by_function` those count as one. */
uint64_t backtrace_place(const struct backtrace *trace, bool by_function);
