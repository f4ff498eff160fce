#include "core/sched/events.h"
#include "core/base/process.h"
#include "core/sched/netpoll.h"
#include "core/sched/ready.h"
#include "core/sched/tracing.h"

/* The kernel adds the thread's timer slack, by default as much again. */
#define GATHERING (50 * CEDE_US)
#define WINDOW_MAX (2 * CEDE_MS)

/* Different tasks that fds woke in one window. With fewer, the peers might all be waiting for this P. */
enum { DENSE_TASKS = 32 };

static void queue_woken(struct p *p, struct task_list *woken)
{
    if (TRACING) trace_wakes(p, woken);
    ready_on_p(p, woken, true);
}

void p_fire_timers(struct p *p, int64_t now)
{
    if (!timers_due(p, now)) return;
    struct task_list woken = {0};
    timers_fire(p, now, &woken);
    queue_woken(p, &woken);
}

/* A window runs from one tick of sysmon's to the next. */
static void measure_traffic(struct traffic *traffic, struct task_list *woken)
{
    int64_t now = load_relaxed(coarse_now);
    if (now != traffic->since) {
        bool is_dense = now - traffic->since <= WINDOW_MAX && __builtin_popcountll(traffic->tasks) >= DENSE_TASKS;
        *traffic = (struct traffic){.since = now, .is_dense = is_dense};
    }
    for (struct task *task = woken->head; task; task = task->next) traffic->tasks |= UINT64_C(1) << task->id % 64;
}

bool p_poll(struct p *p)
{
    if (!netpoll_has_fds()) return false;
    struct task_list woken = {0};
    netpoll(false, &woken);
    measure_traffic(&p->traffic, &woken);
    if (!woken.head) return false;
    queue_woken(p, &woken);
    return true;
}

bool p_poll_after_gathering(struct p *p)
{
    /* An M in the netpoller would be woken for each event all the same. */
    if (!p->traffic.is_dense || m_count(M_POLLING) || load_relaxed(sched.waiting)) return false;
    if (load_relaxed(timers_timerfd.deadline) - os_now() < 2 * GATHERING) return false;
    thread_pause(GATHERING);
    bool found = p_poll(p);
    p->traffic.is_dense &= found;
    return found;
}
