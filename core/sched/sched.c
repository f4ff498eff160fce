/* The scheduler's lock, and what is put off until it is dropped. */
#include "core/sched/netpoll.h"
#include "core/sched/preemption.h"
#include "core/sched/turns.h"

struct sched sched;
struct counters counters;

static void publish_summary(void)
{
    unsigned waiting = sched_survey();
    bool closed = admission_should_close();
    /* Every P reads this cache line on every switch. */
    if (waiting != PEEK(sched.waiting)) POKE(sched.waiting, waiting);
    if (closed != PEEK(sched.admission_is_closed)) POKE(sched.admission_is_closed, closed);
}

void sched_unlock(void)
{
    publish_summary();
    struct m *to_wake = sched.to_wake;
    bool ring_watcher = sched.ring_watcher, wake_sysmon = sched.wake_sysmon, wake_spawner = sched.wake_spawner;
    struct m *successor = sched.successor;
    sched.to_wake = sched.successor = NULL;
    sched.ring_watcher = sched.wake_sysmon = sched.wake_spawner = false;
    lock_release(&sched.lock);

    race_point();
    for (struct m *m = to_wake, *next; m; m = next) {
        next = m->next_to_wake;
        /* The kernel cannot know that this CPU is about to be free. It would wake a cold one, or put two loops on one.
         */
        if (m == successor) m->steered = os_thread_steer_here(m->tid, &m->own_cpus);
        STORE_RELEASE(m->wakeup, true);
        os_futex_wake(&m->wakeup);
    }
    if (ring_watcher) watch_ring();
    if (wake_sysmon) sysmon_wake();
    if (wake_spawner) spawner_wake();
}

void sched_add_woken(struct task_list *tasks)
{
    ASSERT_SCHED_LOCKED();
    if (TRACING) trace_wakes(NULL, tasks);
    list_move_all(&sched.woken, tasks);
}

void sched_submit_woken(struct task_list *tasks)
{
    sched_lock();
    sched_add_woken(tasks);
    procs_serve_woken();
    sched_unlock();
}

void sched_wake_helper_slow(void)
{
    sched_lock();
    if (!PEEK(sched.searching)) procs_wake_one();
    sched_unlock();
}
