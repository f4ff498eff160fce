/* cede_on_cancel. */
#pragma once

#include "core/sched/task.h"

/* A group's hooks that wait for its cancellation. Starts zeroed. */
struct cancel_hooks {
    atomic_bool are_used;
    TAILQ_HEAD(cancel_hook_list, cancel_hook) armed;
};

/* For a group that has just been cancelled, after a fence. */
void cancel_hooks_fire(struct cancel_hooks *hooks);

/* The rest are for the running task, outside the runtime, once it has set a hook. */

/* As a shield begins, and as it ends. */
void cancel_hook_put_off(struct task *self);
void cancel_hook_arm(struct task *self);

/* As the task ends. */
void cancel_hook_drop(struct task *self);

/* Goes back to the hook that `before` is a copy of. That one is not called a second time. */
void cancel_hook_restore(struct task *self, const struct cancel_hook *before);
