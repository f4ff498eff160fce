/* Where a task was interrupted. */
#pragma once

#include "core/sched/task.h"

/* Whether the address is in the C library, the loader or the allocator, where a thread may hold one of their locks. */
bool is_system_code(uintptr_t pc);

/* Whether a movable task, interrupted as `frame` says, may go on on another thread. Call outside the runtime. */
bool is_safe_point(struct task *task, void *frame);

/* Whether any aligned word in the span points into `target`. */
bool span_points_into(struct span span, struct span target);
