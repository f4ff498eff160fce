/* Bringing a cancellation to tasks that are in an interruptible section or a stoppable call. */
#pragma once

#include "core/sched/wait.h"

static inline bool task_is_canceled(struct task *task)
{
    return task->fiber->cancel && __atomic_load_n(&task->fiber->cancel->closed, __ATOMIC_ACQUIRE);
}

/* Has sysmon look for such tasks at once. */
void interrupt_soon(void);

/* For sysmon, with no lock: signals those that it finds. Says whether there were any, and so it must come again. */
bool interrupt_canceled_tasks(void);

/* For the handler: ends the system call that the signal has interrupted, if the task has asked for that. */
void interrupt_on_signal(struct task *task, void *context);
