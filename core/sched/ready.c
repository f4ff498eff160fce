#include "core/sched/ready.h"

#include "core/sched/dispatch.h"
#include "core/sched/retake.h"
#include "core/sched/tracing.h"

bool ready_add(struct task_list *tasks, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    bool may_preempt = false;
    for (struct task *task; (task = list_pop(tasks));) may_preempt |= policy_add(&sched.policy, task, now);
    return may_preempt;
}

void ready_submit(struct task_list *tasks, int64_t now)
{
    sched_lock();
    if (ready_add(tasks, now)) retake_for_urgent(os_now());
    sched_unlock();
}

void ready_submit_woken(struct task_list *tasks)
{
    if (TRACING) {
        sched_lock();
        trace_wakes(NULL, tasks);
        sched_unlock();
    }
    ready_submit(tasks, os_now());
}

/* Sorts the tasks into the lists of a run queue that nobody else sees. Those that are left go to the policy. */
static void sort_by_grade(struct task_list *tasks, struct runq *sorted, bool from_outside, bool has_rivals)
{
    struct task_list spent = {0};
    for (struct task *task; (task = list_pop(tasks));) {
        enum grade grade = task_grade(task);
        if (grade == GRADE_SPENT && !has_rivals) account_renew(task, sched.policy_settings.slice);
        if (grade == GRADE_LIGHT)
            list_push(&sorted->light, task);
        else if (grade == GRADE_SPENT && has_rivals)
            list_push(&spent, task);
        else
            list_push(from_outside && grade < GRADE_HEAVY ? &sorted->born : &sorted->tasks, task);
    }
    list_move_all(tasks, &spent);
}

void ready_on_p(struct p *p, struct task_list *tasks, bool from_outside)
{
    struct runq *q = &p->runq, sorted = {0};
    bool policy_has_tasks = load_relaxed(sched.waiting);
    /* What a task wakes shares its slice. What a timer or an fd wakes may only if the slice is nobody else's. */
    if (!from_outside || !policy_has_tasks)
        sort_by_grade(tasks, &sorted, from_outside, policy_has_tasks || runq_length(q));
    if (runq_length(&sorted)) {
        runq_lock(q);
        list_move_all(&q->light, &sorted.light);
        list_move_all(&q->born, &sorted.born);
        list_move_all(&q->tasks, &sorted.tasks);
        runq_unlock(q);
        if (!from_outside) ready_wake_idle_p(); /* the scheduler does this once it has taken a task for itself */
    }
    if (tasks->head) ready_submit(tasks, os_now());
}

void ready_wake_idle_p_slowly(void)
{
    sched_lock();
    p_start_spinner();
    sched_unlock();
}
