#include "core/sched/maxprocs.h"
#include "core/base/settings.h"
#include "core/sched/enter.h"
#include "core/sched/placement.h"
#include "core/sched/tracing.h"

#define FOLLOW_PERIOD CEDE_SEC

static int64_t followed_at;
static atomic_int procs_source;

int maxprocs_source(void)
{
    return load_relaxed(procs_source);
}

static bool is_users_choice(void)
{
    return load_relaxed(procs_source) >= CEDE_PROCS_FROM_ENVIRONMENT;
}

struct cgroup_cpu maxprocs_read_cgroup(void)
{
    static _Atomic double last_limit;
    struct cgroup_cpu cpu = cgroup_read_cpu("");
    if (cpu.is_known) store_relaxed(last_limit, cpu.limit);
    cpu.limit = load_relaxed(last_limit);
    return cpu;
}

static void follow_container(void)
{
    int cpus = (int)min64(os_cpu_count(), CEDE_MAX_PROCS), count = cpus;
    double limit = settings.container_procs ? maxprocs_read_cgroup().limit : 0;
    /* At least two: a limit is on time, not on how many threads run at once. */
    if (limit > 0 && limit < cpus) count = (int)min64(cpus, max64(2, (int)limit + (limit > (int)limit)));
    if (TRACING) trace_prepare(count);
    sched_lock();
    if (!is_users_choice()) {
        store_relaxed(procs_source, count < cpus ? CEDE_PROCS_FROM_CGROUP : CEDE_PROCS_FROM_AFFINITY);
        if (count != p_count_wanted()) procs_resize(count);
    }
    sched_unlock();
}

static int set_by_user(int count, int source)
{
    if (TRACING) trace_prepare(count);
    sched_lock();
    int before = p_count_wanted();
    store_relaxed(procs_source, source);
    procs_resize(count);
    sched_unlock();
    return before;
}

void maxprocs_init(void)
{
    followed_at = os_now();
    if (settings.procs)
        set_by_user(settings.procs, CEDE_PROCS_FROM_ENVIRONMENT);
    else
        follow_container();
}

void maxprocs_follow(int64_t now)
{
    if (now - followed_at < FOLLOW_PERIOD || !settings.update_procs) return;
    followed_at = now;
    placement_check();
    if (!is_users_choice()) follow_container();
}

int cede_maxprocs(int n)
{
    if (n < 0 || n > CEDE_MAX_PROCS) return -EINVAL;
    runtime_configure();
    if (!n) return p_count_wanted();
    struct task *self = runtime_enter(false);
    int before = set_by_user(n, CEDE_PROCS_FROM_CALL);
    if (self && p_is_surplus(task_p(self)) && !load_relaxed(self->off_depth)) {
        preempt_leave_p(self);
        preempt_regain_p(self);
    }
    runtime_leave(self);
    return before;
}

int cede_numcpu(void)
{
    return os_cpu_count();
}
