#include "core/sched/account.h"

/* Above the sample that a light task is now and then charged, which is up to a tick of sysmon's. */
#define DEBT_OF_LIGHT_MAX (4 * CEDE_MS)
#define DEBT_MAX (5 * CEDE_MS)
#define SAMPLE_MAX (2 * CEDE_MS)

enum { QUICK_RUNS_TO_PROVE = 4, LIGHT_USES_ONE_PART_IN = 20 };

static bool is_proven(const struct cpu_account *account)
{
    return account->quick_runs >= QUICK_RUNS_TO_PROVE;
}

static enum grade grade_of(const struct cpu_account *account, int64_t slice)
{
    bool in_debt = account->debt > DEBT_OF_LIGHT_MAX;
    if (!in_debt && is_proven(account)) return GRADE_LIGHT;
    if (account->used >= slice) return GRADE_SPENT;
    return in_debt ? GRADE_HEAVY : GRADE_UNPROVEN;
}

/* The task's account with its earnings added; `cpu_time` is what it has used since they last were. It regains its slice
 * as fast as a tight loop gets CPU time, or as fast as a light task may use it. */
static struct cpu_account settled(struct task *task, int64_t cpu_time, struct earnings earnings)
{
    enum grade grade = task_grade(task);
    struct cpu_account account = grade == GRADE_NEW ? (struct cpu_account){0} : task->fiber->account;
    int64_t allowance = max64(earnings.now - account.settled_at, 0) / LIGHT_USES_ONE_PART_IN;
    int64_t regained = max64(earnings.progress - account.progress - cpu_time, is_proven(&account) ? allowance : 0);
    account.used = max64(account.used - (grade == GRADE_RENEWED ? earnings.slice : regained), 0);
    account.debt = max64(account.debt - allowance, 0);
    account.settled_at = earnings.now;
    account.progress = earnings.progress;
    return account;
}

void account_charge(struct task *task, int64_t cpu_time, enum measure measure, struct earnings earnings)
{
    struct cpu_account account = settled(task, cpu_time, earnings);
    /* A task that waits may preempt the loops when it wakes, and so goes round a little faster than they do. */
    account.used += measure == MEASURE_RUN ? cpu_time / 6 : 0;
    /* The signal comes on a kernel tick, so a slice runs over. The next is that much shorter, but never nothing. */
    account.used = min64(account.used + cpu_time, 2 * earnings.slice - earnings.slice / 4);
    account.total += cpu_time;
    account.debt = min64(account.debt + cpu_time, DEBT_MAX);
    if (cpu_time >= LONG_RUN + (measure == MEASURE_SAMPLED ? SAMPLE_MAX : 0))
        account.quick_runs = 0;
    else if (measure == MEASURE_RUN && account.quick_runs < UINT32_MAX)
        account.quick_runs++;
    task->fiber->account = account;
    store_relaxed(task->grade, grade_of(&account, earnings.slice));
}

enum grade account_grade_at_wake(struct task *task, struct earnings earnings)
{
    if (task_grade(task) < GRADE_HEAVY) return task_grade(task);
    struct cpu_account account = settled(task, 0, earnings);
    return grade_of(&account, earnings.slice);
}

int64_t account_slice_left(struct task *task, struct earnings earnings)
{
    return max64(earnings.slice - settled(task, 0, earnings).used, 0);
}

int64_t account_renew(struct task *task, int64_t slice)
{
    if (task_grade(task) == GRADE_NEW) return slice;
    store_relaxed(task->grade, GRADE_RENEWED);
    return slice - max64(task->fiber->account.used - slice, 0);
}
