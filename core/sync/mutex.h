#pragma once

#include "core/sched/task.h"

/* cede_mutex_unlock, inside the runtime. `call` is named if the mutex is free. */
void mutex_unlock_inside(cede_mutex *mutex, struct task *self, const char *call);
