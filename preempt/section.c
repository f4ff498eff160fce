/* Sections in which a task is not preempted, and those in which it says that it may block. */
#include "preempt/preempt.h"

#define QUICK_CALL (10 * CEDE_US)

/* The calls do nothing on a plain thread, but must match there too. */
static _Thread_local atomic_uint plain_off_depth, plain_blocking_depth;

/* Returns the depth that is left. */
static unsigned end_section(atomic_uint *depth, const char *call, const char *opening_call)
{
    if (UNLIKELY(!PEEK(*depth))) report_fatal("%s: no %s matches it", call, opening_call);
    BUMP(*depth, -1);
    return PEEK(*depth);
}

void cede_preempt_off(void)
{
    struct task *self = runtime_enter(false); /* a task that is adrift gets a P first */
    atomic_uint *depth = self ? &self->off_depth : &plain_off_depth;
    BUMP(*depth, 1);
    runtime_leave(self);
}

void cede_preempt_on(void)
{
    struct task *self = runtime_enter(false);
    unsigned depth = end_section(self ? &self->off_depth : &plain_off_depth, __func__, "cede_preempt_off");
    if (self && !depth && UNLIKELY(is_asked(self->m))) preempt_honour_keeping_thread(self);
    runtime_leave(self);
}

/* If others wait, has somebody look in a moment and take the P should this call still be going. That costs a system
 * call, so after a look that was in vain there is no other until sysmon clears the mark. */
static void hurry_a_look(struct p *p, struct m *m)
{
    if (PEEK(p->hurried_call) || PEEK(sched.idle_count) || !(PEEK(sched.waiting) || runq_length(&p->runq))) return;
    POKE(p->hurried_call, PEEK(m->blocking_calls));
    /* A watcher can run the next task itself, which sysmon cannot. */
    alarm_bring_forward(PEEK(sched.watchers) ? &timer_alarm : &sysmon_alarm, os_now() + QUICK_CALL);
}

void cede_blocking_begin(void)
{
    struct task *self = runtime_enter(false);
    if (!self) {
        BUMP(plain_blocking_depth, 1);
        return;
    }
    BUMP(self->blocking_depth, 1);
    BUMP(self->m->blocking_calls, 1);
    if (UNLIKELY(self->movable)) preempt_close_gate(self->m);
    hurry_a_look(task_p(self), self->m);
    runtime_leave(self);
}

void cede_blocking_end(void)
{
    struct task *self = runtime_enter(false);
    unsigned depth = end_section(self ? &self->blocking_depth : &plain_blocking_depth, __func__, "cede_blocking_begin");
    if (self && UNLIKELY(self->movable) && !depth) preempt_open_gate(self->m);
    runtime_leave(self);
}
