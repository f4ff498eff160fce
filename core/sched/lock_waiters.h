/* The tasks that wait for a cede_mutex, and whose wait may be due to another group's weight or limit. Sysmon has the
 * holders of their mutexes run on their behalf. */
#pragma once

#include "core/sched/task.h"

struct lock_waiter {
    LIST_ENTRY(lock_waiter) link;
    struct task *task;
    const cede_mutex *mutex;
    int64_t next_check, pause;
};

LIST_HEAD(lock_waiters, lock_waiter);

/* Under the scheduler's lock. */
extern struct lock_waiters lock_waiters;

static inline bool lock_waiters_exist(void)
{
    return LIST_FIRST(&lock_waiters);
}

/* By the task, inside the runtime. */
void lock_waiter_add(struct lock_waiter *waiter, struct task *task, const cede_mutex *mutex);
void lock_waiter_remove(struct lock_waiter *waiter);

/* Whether the task's stack has this CEDE_INTERNAL_STACK_KEY. */
bool task_has_stack_key(struct task *task, uint32_t key);

uint32_t task_stack_key(struct task *task);
