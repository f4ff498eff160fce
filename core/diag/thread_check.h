/* CEDE_DEBUG=checkthreadstate: the two sides of a wait, as observers.h describes them. */
#pragma once

#include "core/sched/observers.h"

void thread_check_find_writes(struct task *self, struct thread_writes *writes);
void thread_check_watch(struct task *self, void *writes);
