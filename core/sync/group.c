/* Nested groups form a tree. Each tree has a lock, which only making, cancelling and freeing a group take. */
#include <stdlib.h>

#include "core/sched/regroup.h"
#include "core/sync/go.h"
#include "core/sync/group.h"
#include "core/sync/group_cpu.h"
#include "core/sync/local.h"
#include "core/sync/wg.h"
#include "preempt/gate.h"
#include "preempt/interrupt.h"

/* It lies in the CPU group of the tree's root, which outlives all that are nested in it. */
static void lock_tree(struct cpu_group *cpu)
{
    lock_acquire(&cpu->root->tree_lock, RANK_GROUP_TREE);
}

static void unlock_tree(struct cpu_group *cpu)
{
    lock_release(&cpu->root->tree_lock);
}

/* Under the tree's lock. False if it was cancelled already, and so were the groups in it. */
static bool cancel_alone(cede_group *group, struct wake_batch *batch)
{
    if (chan_close(group->cancel, batch)) return false;
    if (group->places) chan_close(group->places, batch);
    /* The addition is a fence: see preempt_open_gate and cancel_hook_arm. */
    int64_t tasks = atomic_fetch_add(wg_state(&group->tasks), 0) / WG_ONE;
    if (!tasks) return true;
    cpu_group_forgive(group->cpu, tasks);

    if (load_relaxed(group->cancel->head.needs_signals)) interrupt_soon();
    cancel_hooks_fire(&group->hooks);
    return true;
}

/* Under the tree's lock. */
static void cancel_tree_locked(cede_group *root, bool timed_out, struct wake_batch *batch)
{
    if (!root->cancel->head.closed) store_relaxed(root->timed_out, timed_out);
    for (cede_group *group = root; group;) {
        if (cancel_alone(group, batch) && LIST_FIRST(&group->children)) {
            group = LIST_FIRST(&group->children);
            continue;
        }
        while (group != root && !LIST_NEXT(group, siblings)) group = group->parent;
        group = group == root ? NULL : LIST_NEXT(group, siblings);
    }
}

static void cancel_tree(cede_group *root, bool timed_out, struct wake_batch *batch)
{
    lock_tree(root->cpu);
    cancel_tree_locked(root, timed_out, batch);
    unlock_tree(root->cpu);
}

void group_spend_budget(struct cpu_group *cpu)
{
    struct wake_batch batch = {0};
    lock_tree(cpu);
    cede_group *group = cpu->owner;
    int none = 0;
    if (group) {
        atomic_compare_exchange_strong(&group->first_error, &none, -CEDE_EBUDGET);
        cancel_tree_locked(group, false, &batch);
    }
    unlock_tree(cpu);
    wait_wake_all(&batch, NULL); /* the caller may have no P, or be in the middle of a switch */
}

static void cancel(cede_group *group, bool timed_out)
{
    struct task *self = runtime_enter(false);
    struct wake_batch batch = {0};
    cancel_tree(group, timed_out, &batch);
    wait_wake_all(&batch, self);
    runtime_leave(self);
}

void cede_group_cancel(cede_group *group)
{
    if (group) cancel(group, false);
}

static int64_t on_deadline(struct call_timer *timer, int64_t deadline, int64_t now, struct wake_batch *batch)
{
    (void)deadline, (void)now;
    cancel_tree(CONTAINER_OF(timer, cede_group, deadline), true, batch);
    return CEDE_FOREVER;
}

static void nest(cede_group *group, cede_group *parent)
{
    lock_tree(group->cpu);
    group->parent = parent;
    LIST_INSERT_HEAD(&parent->children, group, siblings);
    struct wake_batch nobody_waits_yet = {0};
    if (parent->cancel->head.closed) cancel_alone(group, &nobody_waits_yet);
    unlock_tree(group->cpu);
}

/* Under the tree's lock. */
static void unnest(cede_group *group)
{
    if (!group->parent) return;
    LIST_REMOVE(group, siblings);
    group->parent = NULL;
}

static void leave_tree(cede_group *group)
{
    struct task *self = runtime_enter(false);
    if (group->has_deadline) call_timer_set(&group->deadline, CEDE_FOREVER);
    lock_tree(group->cpu);
    unnest(group);
    while (LIST_FIRST(&group->children)) unnest(LIST_FIRST(&group->children));
    group->cpu->owner = NULL;
    unlock_tree(group->cpu);
    cpu_group_retire(group->cpu);
    runtime_leave(self);
}

static void discard(cede_group *group)
{
    if (group->cpu) leave_tree(group);
    cede_chan_free(group->cancel);
    cede_chan_free(group->places);
    KEEPING_ERRNO(free(group));
}

static bool set_up(cede_group *group, const cede_group_opts *opts)
{
    int64_t deadline = opts->deadline;
    struct task *self = runtime_enter(false);
    if (!group_cpu_set_up(group, opts, self)) {
        runtime_leave(self);
        return false;
    }
    cede_group *parent = opts->parent ? opts->parent : self && self->fiber->cancel ? self->fiber->group : NULL;
    if (parent) nest(group, parent);
    group->has_deadline = deadline && !deadline_has_passed(deadline);
    group->deadline.fire = on_deadline;
    call_timer_init(&group->deadline, self);
    bool ready = !group->has_deadline || call_timer_set(&group->deadline, deadline);
    runtime_leave(self);
    if (deadline && !group->has_deadline) cancel(group, true);
    return ready;
}

cede_group *cede_group_new(const cede_group_opts *opts)
{
    static const cede_group_opts defaults;
    if (!opts) opts = &defaults;
    if (!group_cpu_options_are_valid(opts) || runtime_start()) return NULL;
    cede_group *group;
    KEEPING_ERRNO(group = calloc(1, sizeof *group));
    if (!group) return NULL;
    group->cancel = cede_chan_new(0, 0);
    group->places = opts->limit ? cede_chan_new(0, opts->limit) : NULL;
    if (group->cancel && (group->places || !opts->limit) && set_up(group, opts)) return group;
    discard(group);
    return NULL;
}

static int take_place(cede_group *group, int64_t deadline)
{
    if (chan_is_closed(group->cancel)) return -ECANCELED;
    if (!group->places) return 0;
    int error = cede_chan_send(group->places, NULL, CEDE_NOWAIT); /* which keeps the thread */
    if (error == -ETIMEDOUT) error = cede_chan_send(group->places, NULL, deadline);
    return error == -EPIPE ? -ECANCELED : error;
}

static void leave_place(cede_group *group)
{
    if (group->places) cede_chan_recv(group->places, NULL, CEDE_NOWAIT);
}

int cede_group_go_with(cede_group *group, cede_group_fn *fn, void *arg, const cede_opts *opts, int64_t deadline)
{
    if (!group || !fn) return -EINVAL;
    int error = take_place(group, deadline);
    if (error) return error;
    error = task_start(&group->tasks, group, (cede_fn *)(void (*)(void))fn, arg, opts);
    if (error) leave_place(group);
    return error;
}

int cede_group_go(cede_group *group, cede_group_fn *fn, void *arg, int64_t deadline)
{
    return cede_group_go_with(group, fn, arg, NULL, deadline);
}

/* Sysmon reads it while it holds the gate. */
static void set_cancellation(struct task *self, struct cancellation *cancellation)
{
    if (LIKELY(!self->fiber->interruptible_depth && !self->fiber->stoppable)) {
        self->fiber->cancel = cancellation;
        return;
    }
    runtime_enter(false);
    preempt_close_gate(self->m);
    self->fiber->cancel = cancellation;
    gate_update(self);
    runtime_leave(self);
}

void group_run_task(struct task *task)
{
    struct fiber *fiber = task->fiber;
    cede_group *group = fiber->group = group_of_wg(fiber->wg);
    set_cancellation(task, &group->cancel->head);
    int error = task_call(task), none = 0;
    if (UNLIKELY(fiber->hook.serial)) cancel_hook_drop(task);
    set_cancellation(task, NULL);
    fiber->group = NULL;
    if (error == -ECANCELED && load_relaxed(group->timed_out)) error = -ETIMEDOUT;
    if (error && !load_relaxed(group->first_error) && atomic_compare_exchange_strong(&group->first_error, &none, error))
        cancel(group, false);
    if (fiber->locals) locals_destroy(&fiber->locals); /* while it still counts against the limit */
    leave_place(group);
}

int cede_group_wait(cede_group *group, int64_t deadline)
{
    if (!group) return -EINVAL;
    int error = cede_wg_wait(&group->tasks, deadline);
    return error ? error : load_relaxed(group->first_error);
}

void cede_group_free(cede_group *group)
{
    if (!group) return;
    struct task *self = task_current();
    if (self && self->fiber->wg == &group->tasks)
        report_fatal("cede_group_free: the caller is one of the group's tasks");
    cancel(group, false);
    if (load_relaxed(group->cpu->share)) cede_group_set_cpu_limit(group, 0); /* the caller should not wait for that */
    cede_wg_wait(&group->tasks, CEDE_FOREVER);
    discard(group);
}

cede_chan *cede_group_cancel_chan(cede_group *group)
{
    return group ? group->cancel : NULL;
}

cede_chan *cede_cancel_chan(void)
{
    struct task *self = task_current();
    return self ? cancel_chan_of(self) : NULL;
}

bool cede_canceled(void)
{
    return is_canceled(task_current(), CEDE_FOREVER);
}

static unsigned *shield_depth(struct task *self)
{
    static _Thread_local unsigned on_plain_thread;
    return self ? &self->fiber->shield_depth : &on_plain_thread;
}

void cede_shield_begin(void)
{
    struct task *self = task_current();
    if (++*shield_depth(self) > 1 || !self) return;
    set_cancellation(self, NULL);
    if (UNLIKELY(self->fiber->hook.serial)) cancel_hook_put_off(self);
}

void cede_shield_end(void)
{
    struct task *self = task_current();
    if (!*shield_depth(self)) report_fatal("cede_shield_end: no cede_shield_begin matches it");
    if (--*shield_depth(self) || !self || !self->fiber->group) return;
    set_cancellation(self, &self->fiber->group->cancel->head);
    if (UNLIKELY(self->fiber->hook.serial)) cancel_hook_arm(self);
}
