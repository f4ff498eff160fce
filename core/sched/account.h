/* What a task's use of the CPU entitles it to. This is part of the policy, and as pure: see policy.h.
 *
 * An account holds two sums. The debt tells light tasks from heavy ones: CPU time adds to it, and a twentieth of all
 * time that passes pays it off, so a short sleep earns next to nothing. `used` keeps shares equal: a task that has used
 * a whole slice must go to the back of the queue for the next, however it has cut that slice up. */
#pragma once

#include "core/sched/task.h"

/* A run this long is not a quick one. It is also how long a task runs before a wake-up may preempt it. */
#define LONG_RUN CEDE_MS

enum grade {
    GRADE_NEW,      /* it has never been charged, so its account holds nothing yet */
    GRADE_LIGHT,    /* little debt, and several quick runs in a row */
    GRADE_UNPROVEN, /* little debt, but no such record */
    GRADE_HEAVY,    /* in debt, with some of its slice left */
    GRADE_RENEWED,  /* it has gone to the back, and the next charge gives it a new slice */
    GRADE_SPENT,    /* it has used up its slice */
};

/* The two clocks that earn a task CPU time, and the most that it can save up. */
struct earnings {
    int64_t now;
    int64_t progress; /* the CPU time that a tight loop would have had */
    int64_t slice;
};

enum measure {
    MEASURE_RUN,     /* the time is that of one whole run of this task's */
    MEASURE_PART,    /* it is this task's, but not from one wake-up to the next wait */
    MEASURE_SAMPLED, /* it covers several tasks, and this one was running at sysmon's tick */
};

/* Only the task itself may call this. */
void account_charge(struct task *task, int64_t cpu_time, enum measure measure, struct earnings earnings);

/* The grade of a task that wakes, with what it has earned while it waited. The task may still be on its way to
 * account_charge, so this changes nothing, and its answer may be one run old. */
enum grade account_grade_at_wake(struct task *task, struct earnings earnings);

/* How long the task may run before it must go to the back. */
int64_t account_slice_left(struct task *task, struct earnings earnings);

/* Notes that a started task goes to the back, and returns the length of its next slice. */
int64_t account_renew(struct task *task, int64_t slice);

static inline enum grade task_grade(struct task *task)
{
    return load_relaxed(task->grade);
}
