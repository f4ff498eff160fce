/* Naming the frames of a backtrace. */
#pragma once

#include "core/diag/backtrace.h"
#include "core/diag/output.h"

void symbols_forget(void);

/* A view of the trace without the frames inside the cede call that it is in. */
struct backtrace backtrace_from_call(const struct backtrace *trace);

/* Writes a line a frame. */
void backtrace_print(struct output *out, const struct backtrace *trace);
