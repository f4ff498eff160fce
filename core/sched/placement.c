/* The spawner passes on a change of affinity, so that no M is created with the old one meanwhile. */
#include "core/sched/placement.h"

#include "core/base/chores.h"
#include "core/sched/sched.h"
#include "platform/scheduling.h"

/* Sysmon, the spawner, the reporter, the thread for cede_on_cancel and the main thread's stand-in. */
enum { MEMBERS_MAX = 5 };

static atomic_int members[MEMBERS_MAX];
static struct affinity seen_by_sysmon, passed_on;
static atomic_bool has_changed;

void placement_init(void)
{
    seen_by_sysmon = passed_on = os_process_affinity();
}

void placement_join(void)
{
    static atomic_int count;
    int index = atomic_fetch_add(&count, 1);
    ASSERT(index < MEMBERS_MAX);
    store_relaxed(members[index], os_thread_id());
    os_thread_adopt_process_scheduling();
}

void placement_check(void)
{
    struct affinity now = os_process_affinity();
    if (affinities_are_equal(&now, &seen_by_sysmon)) return;
    seen_by_sysmon = now;
    atomic_store(&has_changed, true);
    chores_wake();
}

static void move(int tid)
{
    if (tid) os_thread_follow_affinity(tid, &passed_on);
}

bool placement_follow(void)
{
    if (!atomic_load(&has_changed)) return true;
    if (m_count(M_STARTING)) return false; /* its thread's id is not known yet */
    atomic_store(&has_changed, false);
    struct affinity now = os_process_affinity();
    for (int i = 0; i < MEMBERS_MAX; i++) move(load_relaxed(members[i]));
    for (struct m *m = load_acquire(m_records); m; m = m->next_record) {
        sched_lock();
        int tid = m->tid;
        sched_unlock();
        move(tid);
    }
    passed_on = now;
    return true;
}
