#include "platform/scheduling.h"

#include <sys/resource.h>

#include "platform/linux/syscall.h"

enum { THIS_THREAD = 0 };

static int main_thread(void)
{
    return (int)SYSCALL(SYS_getpid);
}

static struct affinity affinity_of(int tid)
{
    struct affinity affinity = {0};
    SYSCALL(SYS_sched_getaffinity, tid, sizeof affinity, &affinity);
    return affinity;
}

struct affinity os_process_affinity(void)
{
    return affinity_of(main_thread());
}

int os_cpu_count(void)
{
    struct affinity affinity = os_process_affinity();
    int count = CPU_COUNT_S(sizeof affinity, affinity.sets);
    return count > 0 ? count : 1;
}

void os_thread_follow_affinity(int tid, const struct affinity *before)
{
    if (system_calls_are_filtered()) return;
    /* `taskset -a` changes the main thread first. So if a write here has overtaken it, the next round sees that. */
    for (struct affinity given = *before;;) {
        struct affinity own = affinity_of(tid), wanted = os_process_affinity();
        if (!affinities_are_equal(&own, &given) || affinities_are_equal(&own, &wanted)) return;
        if (SYSCALL(SYS_sched_setaffinity, tid, sizeof wanted, &wanted) != 0) return;
        given = wanted;
    }
}

struct policy {
    int kind, nice;
    struct sched_param real_time;
};

static bool is_real_time(int kind)
{
    return kind == SCHED_FIFO || kind == SCHED_RR;
}

/* What a thread that this one started would have. The kind is negative if the system will not say. */
static struct policy policy_passed_on_by(int tid)
{
    enum { PRIORITY_OF_NICE_0 = 20 };
    struct policy policy = {.kind = (int)SYSCALL(SYS_sched_getscheduler, tid)};
    long priority = SYSCALL(SYS_getpriority, PRIO_PROCESS, tid);
    if (policy.kind < 0 || priority < 0 || SYSCALL(SYS_sched_getparam, tid, &policy.real_time) != 0)
        return (struct policy){.kind = -1};
    policy.nice = PRIORITY_OF_NICE_0 - (int)priority;
    if (!(policy.kind & SCHED_RESET_ON_FORK)) return policy;
    int kind = policy.kind & ~SCHED_RESET_ON_FORK;
    if (is_real_time(kind) || kind == SCHED_DEADLINE) return (struct policy){.kind = SCHED_OTHER};
    return (struct policy){.kind = kind, .nice = policy.nice > 0 ? policy.nice : 0};
}

void os_thread_adopt_process_scheduling(void)
{
    if (system_calls_are_filtered()) return;
    struct affinity inherited = affinity_of(THIS_THREAD);
    os_thread_follow_affinity(THIS_THREAD, &inherited);
    struct policy own = policy_passed_on_by(THIS_THREAD), wanted = policy_passed_on_by(main_thread());
    if (own.kind < 0 || wanted.kind < 0) return;
    /* RLIMIT_NICE may allow only part of the way down. */
    for (int nice = wanted.nice; nice != own.nice; nice += nice < own.nice ? 1 : -1)
        if (SYSCALL(SYS_setpriority, PRIO_PROCESS, THIS_THREAD, nice) == 0) break;
    if (own.kind != wanted.kind || own.real_time.sched_priority != wanted.real_time.sched_priority)
        SYSCALL(SYS_sched_setscheduler, THIS_THREAD, wanted.kind, &wanted.real_time);
}

bool os_thread_is_real_time(void)
{
    return !system_calls_are_filtered() && is_real_time((int)SYSCALL(SYS_sched_getscheduler, THIS_THREAD));
}
