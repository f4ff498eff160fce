/* CEDE_TRACE. Each P records into a ring of its own, written by whoever holds it; the reporter turns that into JSON. */
#pragma once

#include "core/sched/sched.h"

#define TRACING UNLIKELY(PEEK(sched.tracing))

/* Under the scheduler's lock, before the P is used. */
void trace_prepare(struct p *p);

void trace_turn_begins(struct p *p, struct task *task);

/* Does nothing if the turn has been ended already. `why` must last for ever. */
void trace_turn_ends(struct p *p, const char *why);

/* `next` is the task that follows at once, or null. */
void trace_task_suspends(struct p *p, struct task *task, struct task *next);

void trace_handoff(struct p *p, struct task *task);
void trace_wake(struct p *p, struct task *task);

/* With a null P, under the scheduler's lock. */
void trace_wakes(struct p *p, struct task_list *tasks);

void trace_open(void);

/* For the reporter. */
void trace_drain(void);
void trace_close(void);
