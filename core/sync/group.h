/* Groups, for the code that runs tasks. */
#pragma once

#include "core/sched/task.h"

/* Runs the function of a group's task, and gives the group its result. */
void group_run_task(struct task *task);
