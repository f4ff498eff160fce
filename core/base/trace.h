/* CEDE_TRACE. Each P records into a ring of its own, written by whoever holds it; the reporter turns that into JSON.
 * A full ring drops the new event, and counts it. The calls do nothing with a null ring. */
#pragma once

#include "core/base/base.h"
#include "core/base/name.h"

extern HIDDEN atomic_bool tracing;

#define TRACING UNLIKELY(load_relaxed(tracing))

enum { RING_EVENTS = 1 << 15 };

struct trace_event {
    uint64_t began, ended; /* in cpu_ticks */
    uint64_t task, group;
    const char *what; /* why a run ended, or what an instant is */
    bool is_run;
    char name[NAME_KEPT + 1];
};

struct trace_ring {
    _Atomic uint64_t written, dropped;
    uint64_t room_until;    /* `written` may reach this without another look at `read` */
    struct trace_event run; /* the one going on; its task is 0 if there is none */
    bool next_follows_at_once;
    _Atomic uint64_t read OWN_CACHE_LINE;
    struct trace_event events[RING_EVENTS] OWN_CACHE_LINE;
};

/* For wake-ups by those who hold no P. They write it under the scheduler's lock. */
extern struct trace_ring *trace_outside_ring;

void trace_run_begins(struct trace_ring *ring, uint64_t task, const char *name, uint64_t group);

/* Does nothing if the run has been ended already. `why` must last for ever. */
void trace_run_ends(struct trace_ring *ring, const char *why);

void trace_instant(struct trace_ring *ring, const char *what, uint64_t task, const char *name);
