/* What the Ps record and the reporter reads. A full ring drops the new event, and counts it. */
#pragma once

#include "core/base/trace.h"
#include "core/diag/output.h"

enum { RING_EVENTS = 1 << 15 };

struct trace_event {
    uint64_t began, ended; /* in cpu_ticks */
    uint64_t task;
    const char *what; /* why a turn ended, or what an instant is */
    bool is_turn;
    char name[NAME_KEPT + 1];
};

struct trace_ring {
    _Atomic uint64_t written, dropped;
    uint64_t room_until;     /* `written` may reach this without another look at `read` */
    struct trace_event turn; /* the one going on; its task is 0 if there is none */
    bool next_follows_at_once;
    _Atomic uint64_t read OWN_CACHE_LINE;
    struct trace_event events[RING_EVENTS] OWN_CACHE_LINE;
};

/* For wake-ups by those who hold no P. */
extern struct trace_ring *trace_outside_ring;
