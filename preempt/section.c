/* Sections in which a task is not preempted, and those in which it says that it may block. */
#include "core/sched/enter.h"
#include "preempt/gate.h"
#include "preempt/giveway.h"
#include "preempt/request.h"
#include "preempt/sysmon.h"

#define QUICK_CALL (10 * CEDE_US)

/* The calls do nothing on a plain thread, but must match there too. */
static _Thread_local atomic_uint plain_off_depth, plain_blocking_depth;

/* Returns the depth that is left. */
static unsigned end_section(atomic_uint *depth, const char *call, const char *opening_call)
{
    if (UNLIKELY(!load_relaxed(*depth))) report_fatal("%s: no %s matches it", call, opening_call);
    add_relaxed(*depth, -1);
    return load_relaxed(*depth);
}

void cede_preempt_off(void)
{
    struct task *self = runtime_enter(false); /* a task that runs without a P gets one first */
    atomic_uint *depth = self ? &self->off_depth : &plain_off_depth;
    add_relaxed(*depth, 1);
    runtime_leave(self);
}

void cede_preempt_on(void)
{
    struct task *self = runtime_enter(false);
    unsigned depth = end_section(self ? &self->off_depth : &plain_off_depth, __func__, "cede_preempt_off");
    if (self && !depth && UNLIKELY(is_asked(self->m))) preempt_honour_keeping_thread(self);
    runtime_leave(self);
}

/* If tasks are runnable, arms a 10 us timer that retakes the P if the call has not returned. That costs a system call,
 * so after a call that returned in time there is no other until sysmon clears the mark. */
static void arm_retake(struct p *p, struct m *m)
{
    if (load_relaxed(p->marked_call) || p_count(P_IDLE) || !(load_relaxed(sched.waiting) || runq_length(&p->runq)))
        return;
    store_relaxed(p->marked_call, load_relaxed(m->blocking_calls));
    /* An M in the netpoller can run the next task itself, which sysmon cannot. */
    timerfd_bring_forward(m_count(M_POLLING) ? &timers_timerfd : &sysmon_timerfd, os_now() + QUICK_CALL);
}

void cede_blocking_begin(void)
{
    struct task *self = runtime_enter(false);
    if (!self) {
        add_relaxed(plain_blocking_depth, 1);
        return;
    }
    add_relaxed(self->blocking_depth, 1);
    add_relaxed(self->m->blocking_calls, 1);
    if (UNLIKELY(self->traits.movable)) gate_update(self);
    arm_retake(task_p(self), self->m);
    runtime_leave(self);
}

void cede_blocking_end(void)
{
    struct task *self = runtime_enter(false);
    unsigned depth = end_section(self ? &self->blocking_depth : &plain_blocking_depth, __func__, "cede_blocking_begin");
    if (self && UNLIKELY(self->traits.movable) && !depth) gate_update(self);
    runtime_leave(self);
}
