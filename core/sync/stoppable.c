/* cede_stoppable: what a task goes back to when its call is abandoned. preempt/stop.c decides when that is safe. */
#include "core/sched/enter.h"
#include "core/sched/thread_state.h"
#include "core/sync/cancel_hook.h"
#include "preempt/gate.h"
#include "preempt/stop.h"

struct sections {
    unsigned off_depth, blocking_depth, lock_depth, interruptible_depth;
    struct cancel_hook hook;
    signal_mask mask;
    uint64_t fp_modes;
};

/* The gate is closed first, so that sysmon never sees a call that is over. */
static void set_innermost(struct task *self, struct stoppable *call, const struct sections *sections)
{
    runtime_enter(false);
    preempt_close_gate(self->m);
    self->fiber->stoppable = call;
    if (sections) {
        store_relaxed(self->off_depth, sections->off_depth);
        store_relaxed(self->blocking_depth, sections->blocking_depth);
        self->fiber->lock_depth = sections->lock_depth;
        self->fiber->interruptible_depth = sections->interruptible_depth;
        task_set_signal_mask(self, sections->mask);
    }
    gate_update(self);
    runtime_leave(self);
}

int cede_stoppable(cede_group_fn *fn, void *arg)
{
    if (!fn) return -EINVAL;
    struct task *self = task_current();
    if (!self) return fn(arg);
    if (cede_canceled()) return -ECANCELED;
    struct fiber *fiber = self->fiber;
    const struct sections before = {load_relaxed(self->off_depth),
                                    load_relaxed(self->blocking_depth),
                                    fiber->lock_depth,
                                    fiber->interruptible_depth,
                                    fiber->hook,
                                    os_signals_get(),
                                    cpu_fp_modes()};
    const int errno_before = *cede_errno_location();
    struct stoppable call = {.outer = fiber->stoppable, .fn = fn, .locks_held = fiber->locks_held};
    if (_setjmp(call.escape) == 0) {
        set_innermost(self, &call, NULL);
        int result = stoppable_run(&call, arg);
        set_innermost(self, call.outer, NULL);
        return result;
    }
    cpu_set_fp_modes(before.fp_modes);
    set_innermost(self, call.outer, &before);
    cancel_hook_restore(self, &before.hook);
    *cede_errno_location() = errno_before;
    return -ECANCELED;
}
