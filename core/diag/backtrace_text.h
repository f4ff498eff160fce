/* Naming the frames of a backtrace. */
#pragma once

#include "core/diag/backtrace.h"
#include "core/diag/output.h"

void symbols_forget(void);

/* Whether the runtime calls tasks' functions through the one of this name. */
bool symbol_is_below_entry(const char *name);

/* The last part of a path from os_module_locate, safe to show. */
void module_show(char shown[NAME_SHOWN], const char *path);

/* A view of the trace without the frames inside the cede call that it is in. */
struct backtrace backtrace_from_call(const struct backtrace *trace);

/* Writes a line a frame. */
void backtrace_print(struct output *out, const struct backtrace *trace);
