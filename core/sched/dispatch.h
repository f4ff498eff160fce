/* Giving Ps their slices, and Ms their Ps. All of this needs the scheduler's lock. */
#pragma once

#include "core/sched/sched.h"

/* Tells the policy of the CPU time that the P's M has used, up to this reading of its thread's clock. */
void p_bill(struct p *p, int64_t cpu_time, int64_t now);

/* The same for an M that has a task and no P. */
void m_bill_without_p(struct m *m, int64_t cpu_time, int64_t now);

/* Brings p->run up to date. The P has an M. */
void p_observe(struct p *p, int64_t now);

/* Ends the P's slice between two tasks. Its run queue is empty afterwards. */
void p_end_slice(struct p *p, int64_t now);

/* Ends it by queueing the running task. */
void p_stop_task(struct p *p, struct task *task, enum stop stop, bool keeps_thread, int64_t now);

/* Begins a slice for tasks that the P has yet to find. */
void p_begin_empty_slice(struct p *p, struct share *share, int64_t now);

/* For an M between two tasks: begins its P's next slice. The M is free afterwards if the P has gone to a task that has
 * its own thread, or was surplus. */
void p_next_slice(struct p *p, int64_t now);

/* Gives a P that needs an M, or an idle one, to a free M. */
void p_attach(struct p *p, struct m *m, int64_t now);

/* Parts a P, whose slice has ended, from its M. It must be dispatched or made idle before the lock is dropped. */
void p_detach(struct p *p, enum m_state m_state, int64_t now);

/* For an M without a P, whose task no longer holds it. */
void m_let_go_of_task(struct m *m, int64_t now);

/* Finds a use for a P that has neither an M nor a slice: a task that has a thread, a free M, or the idle list. */
void p_dispatch(struct p *p, int64_t now);

void p_make_idle(struct p *p);

/* Has an idle P look for tasks in the run queues of others, unless one is looking already. */
void p_start_spinner(void);

/* By the P's holder, with or without the lock. */
void p_stop_spinning(struct p *p);
