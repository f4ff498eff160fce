#include "core/sched/events.h"
#include "core/sched/netpoll.h"
#include "core/sched/ready.h"
#include "core/sched/tracing.h"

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

bool p_poll(struct p *p)
{
    if (!netpoll_has_fds()) return false;
    struct task_list woken = {0};
    netpoll(false, &woken);
    if (!woken.head) return false;
    queue_woken(p, &woken);
    return true;
}
