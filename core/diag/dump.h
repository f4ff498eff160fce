/* The list of every task. */
#pragma once

#include "core/diag/output.h"

/* Between inspect_begin and inspect_end. */
void dump_tasks(struct output *out);
