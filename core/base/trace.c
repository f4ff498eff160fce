/* Recording trace events. This runs on every switch while tracing is on. */
#include <string.h>

#include "core/base/trace.h"

struct trace_ring *trace_outside_ring;

atomic_bool tracing;

/* Null if the ring is full. */
static struct trace_event *reserve(struct trace_ring *ring)
{
    uint64_t written = load_relaxed(ring->written);
    if (written == ring->room_until) ring->room_until = load_acquire(ring->read) + RING_EVENTS;
    if (written < ring->room_until) return &ring->events[written % RING_EVENTS];
    add_relaxed(ring->dropped, 1);
    return NULL;
}

static void commit(struct trace_ring *ring)
{
    store_release(ring->written, load_relaxed(ring->written) + 1);
}

static void identify(struct trace_event *event, uint64_t task, const char *name)
{
    event->task = task;
    event->name[0] = 0;
    if (name) name_keep(event->name, name);
}

void trace_run_begins(struct trace_ring *ring, uint64_t task, const char *name, uint64_t group)
{
    if (!ring) return;
    ring->run.began = ring->next_follows_at_once ? ring->run.ended : cpu_ticks();
    ring->next_follows_at_once = false;
    identify(&ring->run, task, name);
    ring->run.group = group;
}

void trace_run_ends(struct trace_ring *ring, const char *why)
{
    if (!ring || !ring->run.task) return;
    ring->run.ended = cpu_ticks();
    struct trace_event *event = reserve(ring);
    if (event) {
        event->began = ring->run.began;
        event->ended = ring->run.ended;
        event->task = ring->run.task;
        event->group = ring->run.group;
        event->what = why;
        event->is_run = true;
        event->name[0] = 0;
        if (ring->run.name[0]) memcpy(event->name, ring->run.name, sizeof event->name);
    }
    ring->run.task = 0; /* before the commit, or the last drain could print the run twice */
    if (event) commit(ring);
}

void trace_instant(struct trace_ring *ring, const char *what, uint64_t task, const char *name)
{
    struct trace_event *event = ring ? reserve(ring) : NULL;
    if (!event) return;
    event->began = cpu_ticks();
    event->what = what;
    event->is_run = false;
    identify(event, task, name);
    commit(ring);
}
