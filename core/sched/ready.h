/* Making tasks runnable. The caller holds no lock. */
#pragma once

#include "core/sched/sched.h"

/* Hands tasks to the policy, and finds a P for them if they are urgent. For new tasks, `now` may be coarse. */
void ready_submit(struct task_list *tasks, int64_t now);

/* The same, for tasks that somebody without a P has woken. */
void ready_submit_woken(struct task_list *tasks);

/* Under the scheduler's lock: only hands them to the policy, and says whether one may preempt. */
bool ready_add(struct task_list *tasks, int64_t now);

/* For a P's holder. Tasks join its run queue if the policy would not mind. `from_outside` says that a timer or an fd
 * woke them, and no task did. */
void ready_on_p(struct p *p, struct task_list *tasks, bool from_outside);

void ready_wake_idle_p_slowly(void);

/* Call after adding to a run queue. */
static inline void ready_wake_idle_p(void)
{
    if (atomic_load(&p_counts.in_state[P_IDLE]) && UNLIKELY(!atomic_load(&sched.searching))) ready_wake_idle_p_slowly();
}

/* Whether `task` competes in the share that the P is running for `self`. */
ALWAYS_INLINE bool may_share_slice(struct p *p, struct task *self, struct task *task)
{
    return LIKELY(task->traits.group == self->traits.group) || (task_share(task) == p->runq.share && !p->also_charged);
}

/* For a task that `self` has woken: it runs next. */
ALWAYS_INLINE void ready_next(struct p *p, struct task *self, struct task *task)
{
    if (UNLIKELY(task_grade(task) == GRADE_SPENT || !may_share_slice(p, self, task))) {
        struct task_list alone = list_of(task);
        ready_on_p(p, &alone, false);
        return;
    }
    runq_push_next(&p->runq, task);
    ready_wake_idle_p();
}
