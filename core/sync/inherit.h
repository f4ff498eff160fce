/* A task starts with its starter's signal mask and locale. The usual ones cost nothing; others travel in a record. */
#pragma once

#include "core/sched/task_life.h"

/* Outside the runtime. Makes the task begin with `mask` and the caller's locale. Returns 0 or -ENOMEM. */
int inheritance_attach(struct task_spec *spec, signal_mask mask);

/* Undoes that, for a task that could not start. */
void inheritance_discard(const struct task_spec *spec);

/* The first thing that a task does if its function is task_with_inheritance. It is inside the runtime before and after.
 */
void inheritance_take(struct task *self);

/* The function that a new task will run. The task may start, or end, meanwhile. */
cede_fn *inheritance_peek_function(struct task *task);
