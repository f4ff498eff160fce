#include "core/sched/ready.h"

#include "core/sched/dispatch.h"
#include "core/sched/lock_waiters.h"
#include "core/sched/retake.h"
#include "core/sched/tracing.h"

bool ready_add(struct task_list *tasks, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    bool may_preempt = false;
    for (struct task *task; (task = list_pop(tasks));)
        may_preempt |= share_add(&sched.shares, task_share(task), task, now);
    /* Sysmon may be asleep, and a throttled task may hold a lock that others wait for. */
    if (lock_waiters_exist()) sched.wake_sysmon = sched.has_changed = true;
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
    struct task_list left = {0};
    for (struct task *task; (task = list_pop(tasks));) {
        enum grade grade = task_grade(task);
        if ((grade == GRADE_SPENT && has_rivals) || task_share(task) != sorted->share) {
            list_push(&left, task);
            continue;
        }
        if (grade == GRADE_SPENT) account_renew(task, sched.shares.settings.slice);
        bool goes_first = from_outside && grade < GRADE_HEAVY;
        list_push(grade == GRADE_LIGHT ? &sorted->light : goes_first ? &sorted->born : &sorted->tasks, task);
    }
    list_move_all(tasks, &left);
}

void ready_on_p(struct p *p, struct task_list *tasks, bool from_outside)
{
    struct runq *q = &p->runq, sorted = {.share = q->share};
    bool has_rivals = load_relaxed(q->share->has_tasks) || runq_length(q);
    /* What a task wakes shares its slice. What a timer or an fd wakes may only if the slice is nobody else's. */
    if (p->slice.lane && !p->also_charged && !(from_outside && load_relaxed(sched.waiting)))
        sort_by_grade(tasks, &sorted, from_outside, has_rivals);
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
