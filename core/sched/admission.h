/* Holding back tasks that have not started, for want of threads or stacks. */
#pragma once

#include "core/sched/sched.h"

/* Gives the task a fiber, or holds it back and returns null. By a P's holder, with no lock. */
struct fiber *admission_start(struct p *p, struct task *task);

/* With no lock. */
void admission_report_limit(void);

/* Under the scheduler's lock. The first brings sched.threads_are_scarce up to date; sysmon calls the second. */
void admission_update(void);
void admission_release(int64_t now);
