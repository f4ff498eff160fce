/* Starting a task, and all that it does before and after its function. */
#pragma once

#include "core/sched/task.h"

/* cede_wg_go_with, where wg may be null. It is the group's, unless that is null. */
int task_start(cede_wg *wg, cede_group *group, cede_fn *fn, void *arg, const cede_opts *opts);

/* Calls the task's function, and gives what it returns if it is a cede_group_fn. */
int task_call(struct task *task);

/* Where a fiber's first context starts. */
void task_fiber_main(void *fiber);
