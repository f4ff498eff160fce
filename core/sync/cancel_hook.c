/* Hooks run on a thread of their own, which is made when the first is set. It needs no P, so a hook runs though its
 * task computes and cannot be preempted, or is throttled. */
#include "core/sync/cancel_hook.h"

#include "core/sched/placement.h"
#include "core/sched/spawner.h"
#include "core/sync/group.h"

/* The states of a hook. Each but the first is entered and left under the lock. */
enum {
    HOOK_IDLE,  /* there is none; or it has been called; or its task cannot be cancelled now */
    HOOK_ARMED, /* in its group's list */
    HOOK_DUE,   /* in the thread's queue */
    HOOK_RUNNING,
};

#define WAIT_STEP (100 * CEDE_US)

static struct lock lock;
static struct cancel_hook_list due = TAILQ_HEAD_INITIALIZER(due);
static atomic_uint firings;

static void call(struct cancel_hook *hook, cede_fn *fn)
{
    order_acquire(hook);
    fn(hook->arg);
    order_release(hook);
}

/* Returns its function, which is not to be called again. */
static cede_fn *take_for_call(struct cancel_hook *hook)
{
    cede_fn *fn = hook->fn;
    hook->fn = NULL;
    if (!hook->first_called) hook->first_called = hook->serial;
    return fn;
}

static void *run_hooks(void *unused)
{
    os_thread_name("cede-hooks");
    placement_join();
    for (;;) {
        lock_acquire(&lock, RANK_OBJECT);
        unsigned seen = load_relaxed(firings);
        struct cancel_hook *hook = TAILQ_FIRST(&due);
        cede_fn *fn = hook ? take_for_call(hook) : NULL;
        if (hook) {
            TAILQ_REMOVE(&due, hook, link);
            hook->state = HOOK_RUNNING;
        }
        lock_release(&lock);
        if (!hook) {
            os_futex_wait(&firings, seen, CEDE_FOREVER);
            continue;
        }
        call(hook, fn);
        __atomic_store_n(&hook->state, HOOK_IDLE, __ATOMIC_RELEASE);
    }
    return unused;
}

void cancel_hooks_fire(struct cancel_hooks *hooks)
{
    if (!load_relaxed(hooks->are_used)) return;
    lock_acquire(&lock, RANK_OBJECT);
    for (struct cancel_hook *hook = TAILQ_FIRST(&hooks->armed); hook; hook = TAILQ_NEXT(hook, link))
        hook->state = HOOK_DUE;
    bool any = TAILQ_FIRST(&hooks->armed);
    TAILQ_CONCAT(&due, &hooks->armed, link);
    add_relaxed(firings, 1);
    lock_release(&lock);
    if (any) os_futex_wake(&firings);
}

void cancel_hook_arm(struct task *self)
{
    struct cancel_hook *hook = &self->fiber->hook;
    if (!hook->fn || !self->fiber->cancel) return;
    struct cancel_hooks *hooks = &self->fiber->group->hooks;
    spawner_request_helper(run_hooks);
    order_release(hook);
    runtime_enter(false);
    lock_acquire(&lock, RANK_OBJECT);
    if (!load_relaxed(hooks->are_used)) TAILQ_INIT(&hooks->armed);
    /* Either this sees the cancellation, or the canceller sees that there are hooks. */
    atomic_store(&hooks->are_used, true);
    cede_fn *fn = chan_is_closed(cancel_chan_of(self)) ? take_for_call(hook) : NULL;
    if (!fn) {
        TAILQ_INSERT_TAIL(&hooks->armed, hook, link);
        hook->state = HOOK_ARMED;
    }
    lock_release(&lock);
    runtime_leave(self);
    if (fn) call(hook, fn);
}

/* Takes the hook out of any list, and returns the state that it was in. */
static int disarm(struct task *self)
{
    struct cancel_hook *hook = &self->fiber->hook;
    runtime_enter(false);
    lock_acquire(&lock, RANK_OBJECT);
    int state = __atomic_load_n(&hook->state, __ATOMIC_ACQUIRE);
    if (state == HOOK_ARMED || state == HOOK_DUE) {
        TAILQ_REMOVE(state == HOOK_DUE ? &due : &self->fiber->group->hooks.armed, hook, link);
        hook->state = HOOK_IDLE;
    }
    lock_release(&lock);
    runtime_leave(self);
    return state;
}

void cancel_hook_put_off(struct task *self)
{
    disarm(self);
}

/* A hook that was due is called first: its task was cancelled while it was set. The wait keeps the thread. */
static void remove_hook(struct task *self)
{
    struct cancel_hook *hook = &self->fiber->hook;
    if (disarm(self) == HOOK_DUE) call(hook, take_for_call(hook));
    while (__atomic_load_n(&hook->state, __ATOMIC_ACQUIRE) == HOOK_RUNNING) {
        cede_blocking_begin();
        thread_pause(WAIT_STEP);
        cede_blocking_end();
    }
    order_acquire(hook);
    hook->fn = NULL;
}

void cancel_hook_drop(struct task *self)
{
    remove_hook(self);
    self->fiber->hook.serial = self->fiber->hook.first_called = 0;
}

void cede_on_cancel(cede_fn *fn, void *arg)
{
    struct task *self = task_current();
    if (!self || !self->fiber->group) return; /* it can never be cancelled */
    struct cancel_hook *hook = &self->fiber->hook;
    if (hook->serial) remove_hook(self);
    hook->fn = fn;
    hook->arg = arg;
    hook->serial += hook->serial == UINT32_MAX ? 2 : 1;
    cancel_hook_arm(self);
}

void cancel_hook_restore(struct task *self, const struct cancel_hook *before)
{
    struct cancel_hook *hook = &self->fiber->hook;
    if (hook->serial == before->serial) return;
    /* What the newer one points at has been abandoned, so it is not called if it has not been. */
    disarm(self);
    remove_hook(self);
    bool was_called = hook->first_called && hook->first_called <= before->serial;
    if (!was_called) cede_on_cancel(before->fn, before->arg);
}
