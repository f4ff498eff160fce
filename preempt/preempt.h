/* What the files of preempt/ share. docs/preemption.md follows one preemption from request to resumption. */
#pragma once

#include "core/base/settings.h"
#include "core/diag/diag.h"
#include "core/sched/enter.h"

/* Whether the turn that the M is running has been asked to end. */
static inline bool is_asked(struct m *m)
{
    return PEEK(m->asked_turn) == PEEK(m->turn);
}

/* ---- request.c; under the scheduler's lock ---- */

/* Whether the header's inline yield points must call into the library. Only sysmon says no. */
void request_attention(bool wanted);

/* Sets the request flag of the given turn. */
void request_give_way(struct m *m, uint64_t turn, bool at_any_call);

/* Has SIGURG sent for the turn, once. True when that has failed to stop it, and it is time for the backstop. */
bool request_signal(struct m *m, uint64_t turn);

/* Has SIGURG raised once the thread has computed up to a tick. */
void request_signal_on_tick(struct m *m);

/* ---- handler.c ---- */

void handler_install(void);
bool handler_is_installed(void);

/* ---- safepoint.c ---- */

/* Whether the address is in the C library, the loader or the allocator, where a thread may hold one of their locks. */
bool is_system_code(uintptr_t pc);

/* Whether a movable task, interrupted as `frame` says, may go on on another thread. Call outside the runtime. */
bool is_safe_point(struct task *task, void *frame);

/* Whether any aligned word in the span points into `target`. */
bool span_points_into(struct span span, struct span target);

/* ---- giveway.c ---- */

void trampoline(void *frame);

/* Inside the runtime. */
void preempt_honour_keeping_thread(struct task *task);

/* ---- handoff.c; under the scheduler's lock ---- */

/* Each takes the P from its task, if that is still in the turn p->turn describes. The caller must find it a use. */
bool handoff_from_sleeper(struct p *p, bool on_lock);
bool handoff_from_hurried_call(struct p *p, int64_t now);
bool handoff_backstop(struct p *p, int64_t now);

/* From a computing task, for a woken one. If it cannot be taken, it is asked for. */
bool handoff_borrow(struct p *p, int64_t now);

/* ---- rescue.c; under the scheduler's lock ---- */

/* A thread sleeps on this futex, unless it is 0: lets the queued threads that may hold it run first. */
void rescue_lock_holders(uintptr_t futex);

/* ---- sysmon.c ---- */

extern struct alarm sysmon_alarm;
