/* What the sanitizers are told of threads and switches. */
#pragma once

#include "core/sched/m.h"

/* Has the leak check at exit see what parked tasks hold. */
void sanitizers_watch_exit(void);

void sanitizers_thread_begins(struct m *m);

/* cpu_switch, from the scheduler and to it. */
void sanitizers_switch_to_task(struct m *m, struct fiber *fiber, void *sp);
void sanitizers_switch_to_scheduler(struct m *m, struct fiber *fiber, bool for_good);

/* The first thing that a task does. */
void sanitizers_task_begins(struct task *task);
