#include "core/sched/lock_waiters.h"

#include "core/sched/sched.h"

struct lock_waiters lock_waiters;

void lock_waiter_add(struct lock_waiter *waiter, struct task *task, const cede_mutex *mutex)
{
    *waiter = (struct lock_waiter){.task = task, .mutex = mutex};
    sched_lock();
    LIST_INSERT_HEAD(&lock_waiters, waiter, link);
    sched_unlock();
}

void lock_waiter_remove(struct lock_waiter *waiter)
{
    sched_lock();
    LIST_REMOVE(waiter, link);
    sched_unlock();
}

/* A key stands for 64K, which is less than a guard, so no two stacks share one. */
uint32_t task_stack_key(struct task *task)
{
    return CEDE_INTERNAL_STACK_KEY(task->fiber->top - 1);
}

bool task_has_stack_key(struct task *task, uint32_t key)
{
    uint32_t lowest = CEDE_INTERNAL_STACK_KEY(fiber_stack(task->fiber).begin);
    return key - lowest <= task_stack_key(task) - lowest;
}
