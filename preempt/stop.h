/* Abandoning a stoppable call. core/sched/preemption.h has the stop points. */
#pragma once

#include <setjmp.h>

#include "core/sched/task.h"

/* A call of cede_stoppable, on its stack. */
struct stoppable {
    jmp_buf escape;
    struct stoppable *outer;
    cede_group_fn *fn;
    unsigned locks_held; /* when it began */
};

/* Calls call->fn. Jumps to call->escape instead of returning if it is abandoned: outside the runtime, with every signal
 * perhaps blocked, and with the task's sections as they were at that moment. */
int stoppable_run(struct stoppable *call, void *arg);

/* For the handler: whether the task should enter the trampoline, to be abandoned there. */
bool stop_is_wanted(struct task *task, void *context);

/* For the trampoline, outside the runtime. Returns only if the task may not be abandoned here. */
void stop_in_trampoline(struct task *task, void *frame);
