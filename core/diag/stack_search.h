#pragma once

#include "core/diag/backtrace.h"

/* Infers the backtrace of a task that sleeps in the kernel from its stack and trace->entry alone. It may find none. */
void backtrace_from_search(struct backtrace *trace, struct span stack);
