/* The poller that watchers wait in. */
#pragma once

#include "core/sched/task_list.h"

extern int watch_poller, watch_bell;
extern atomic_bool watch_has_fds; /* or ever had */

int watch_open(void);

/* Collects the tasks whose timers or fds are ready; if `block`, it waits for some, or for watch_ring. */
void watch_collect(bool block, struct task_list *woken);
void watch_ring(void);
_Noreturn void watch_report_closed_fd(void);
