/* Recording trace events. This runs on every switch while tracing is on. */
#include <string.h>

#include "core/base/trace_ring.h"
#include "core/sched/wait.h"

struct trace_ring *trace_outside_ring;

void trace_prepare(struct p *p)
{
    if (!p->trace) __atomic_store_n(&p->trace, os_map(sizeof *p->trace), __ATOMIC_RELEASE);
}

/* Null if the ring is full. */
static struct trace_event *reserve(struct trace_ring *ring)
{
    uint64_t written = PEEK(ring->written);
    if (written == ring->room_until) ring->room_until = LOAD_ACQUIRE(ring->read) + RING_EVENTS;
    if (written < ring->room_until) return &ring->events[written % RING_EVENTS];
    BUMP(ring->dropped, 1);
    return NULL;
}

static void commit(struct trace_ring *ring)
{
    STORE_RELEASE(ring->written, PEEK(ring->written) + 1);
}

static void identify(struct trace_event *event, struct task *task)
{
    event->task = task->id;
    event->name[0] = 0;
    if (task->name) name_keep(event->name, task->name);
}

void trace_turn_begins(struct p *p, struct task *task)
{
    struct trace_ring *ring = p->trace;
    if (!ring) return;
    ring->turn.began = ring->next_follows_at_once ? ring->turn.ended : cpu_ticks();
    ring->next_follows_at_once = false;
    identify(&ring->turn, task);
}

void trace_turn_ends(struct p *p, const char *why)
{
    struct trace_ring *ring = p->trace;
    if (!ring || !ring->turn.task) return;
    ring->turn.ended = cpu_ticks();
    struct trace_event *event = reserve(ring);
    if (event) {
        event->began = ring->turn.began;
        event->ended = ring->turn.ended;
        event->task = ring->turn.task;
        event->what = why;
        event->is_turn = true;
        event->name[0] = 0;
        if (ring->turn.name[0]) memcpy(event->name, ring->turn.name, sizeof event->name);
        commit(ring);
    }
    ring->turn.task = 0;
}

void trace_task_suspends(struct p *p, struct task *task, struct task *next)
{
    struct wait *wait = task->fiber->wait;
    if (p->trace) p->trace->next_follows_at_once = next && next->started && p->trace->turn.task;
    trace_turn_ends(p, wait ? wait_reason_names[wait->reason] : "yield");
}

static void record_instant(struct trace_ring *ring, const char *what, struct task *task)
{
    struct trace_event *event = ring ? reserve(ring) : NULL;
    if (!event) return;
    event->began = cpu_ticks();
    event->what = what;
    event->is_turn = false;
    identify(event, task);
    commit(ring);
}

void trace_handoff(struct p *p, struct task *task)
{
    record_instant(p->trace, "hand-off", task);
    trace_turn_ends(p, "blocked in the kernel");
}

void trace_wake(struct p *p, struct task *task)
{
    record_instant(p ? p->trace : trace_outside_ring, "wake", task);
}

void trace_wakes(struct p *p, struct task_list *tasks)
{
    for (struct task *task = tasks->head; task; task = task->next) trace_wake(p, task);
}
