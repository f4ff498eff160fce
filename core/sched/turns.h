/* Whose turn it is. Everything here is called under the scheduler's lock. */
#pragma once

#include "core/sched/sched.h"

/* ---- turns.c: which queue a P serves next ---- */

enum source {
    SOURCE_NONE,
    SOURCE_PROMPT,
    SOURCE_READY,
    SOURCE_LENDER,
    SOURCE_RETURNING,
    SOURCE_INTERRUPTED,
    SOURCE_SPENT
};
enum ending { ENDING_LENT, ENDING_SPENT, ENDING_YIELDED };

enum source turns_choose(struct p *p, int64_t now);

/* The task that turns_take would return, or null where it would fill the P's run queue. */
struct task *turns_peek(struct p *p, enum source source);

struct task *turns_take(struct p *p, enum source source, int64_t now);

/* Takes the first queued task that has a thread, or null. */
struct task *turns_take_with_thread(struct p *p, int64_t now);

/* Ends the turn of the P's running task, and queues it. */
void turns_end(struct p *p, struct task *task, enum ending ending, bool keeps_thread, int64_t now);

/* Queues a task that lost its P while it slept. */
void turns_queue_adrift(struct task *task, bool computing);

/* Moves a task out of the spent queue, where it follows `before`, to run next for a short turn. */
void turns_promote(struct task *before);

void turns_set_keeps_thread(struct task *task, bool keeps_thread);

/* Notes that a task which has waited on its own thread has just got the P. */
void turn_restart(struct p *p, int64_t now);

/* Keeps wake-ups from displacing the turn that the P has just begun, for a moment. */
void turn_shelter(struct p *p, int64_t now);

/* Brings p->turn up to date. The P has an M. */
void turn_observe(struct p *p, int64_t now);

/* ---- admission.c: holding back tasks that have not started ---- */

/* Whether the task may start; if not, it has been held. */
bool admission_check(struct task *task);
void admission_hold_for_stack(struct task *task, int64_t now);
void admission_note_turn(struct task *task);
void admission_release(int64_t now);
bool admission_should_close(void);
