/* Noticing that nothing can ever run again. core/sched/observers.h says when each of these is called. */
#pragma once

#include "core/sched/wait.h"

void deadlock_watch_thread(struct wait *wait, void (*sleep)(struct wait *));
int64_t deadlock_check(bool busy, int64_t now);
void deadlock_report_if_found(void);
