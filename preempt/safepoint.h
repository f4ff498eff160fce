/* Where a task was interrupted. */
#pragma once

#include "core/sched/task.h"

/* Whether the address is in the C library, the loader or the allocator, where a thread may hold one of their locks. */
bool is_system_code(uintptr_t pc);

bool is_same_system_module(uintptr_t pc, uintptr_t other);
bool is_unwinder_code(uintptr_t pc);

/* The second means nothing unless the first holds. */
bool cede_code_is_known(void);
bool is_cede_code(uintptr_t pc);

/* Whether a movable task, interrupted as `frame` says, may go on on another thread. Call outside the runtime. */
bool is_safe_point(struct task *task, void *frame);

/* Whether any aligned word in the span points into `target`. */
bool span_points_into(struct span span, struct span target);
