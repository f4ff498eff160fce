/* A task gives up its P. core/sched/preemption.h has the rest of these calls. */
#pragma once

#include "core/sched/task.h"

/* Entered on the task's stack, outside the runtime, with every signal blocked. Returning resumes the task. */
void trampoline(void *frame);

/* Inside the runtime. */
void preempt_honour_keeping_thread(struct task *task);
