/* Groups. One is a wait group, a channel that is closed to cancel it, and for a limit a channel of places.
 * Nested groups form a tree under one lock, which only making, cancelling and freeing a group take. */
#include <stdlib.h>

#include "core/sync/chan.h"
#include "core/sync/go.h"
#include "core/sync/group.h"
#include "core/sync/local.h"

struct cede_group {
    cede_wg tasks;
    cede_chan *cancel;
    cede_chan *places; /* holds an element for each task; null without a limit */
    atomic_int first_error;
    atomic_bool timed_out;
    struct call_timer deadline;
    bool has_deadline;
    cede_group *parent;
    LIST_HEAD(, cede_group) children;
    LIST_ENTRY(cede_group) siblings;
};

static struct lock tree_lock;

/* Under the tree's lock. False if it was cancelled already, and so were the groups in it. */
static bool cancel_alone(cede_group *group, struct wake_batch *batch)
{
    if (chan_close(group->cancel, batch)) return false;
    if (group->places) chan_close(group->places, batch);
    return true;
}

static void cancel_tree(cede_group *root, bool timed_out, struct wake_batch *batch)
{
    lock_acquire(&tree_lock, RANK_GROUP_TREE);
    if (!root->cancel->head.closed) store_relaxed(root->timed_out, timed_out);
    for (cede_group *group = root; group;) {
        if (cancel_alone(group, batch) && LIST_FIRST(&group->children)) {
            group = LIST_FIRST(&group->children);
            continue;
        }
        while (group != root && !LIST_NEXT(group, siblings)) group = group->parent;
        group = group == root ? NULL : LIST_NEXT(group, siblings);
    }
    lock_release(&tree_lock);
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
    lock_acquire(&tree_lock, RANK_GROUP_TREE);
    group->parent = parent;
    LIST_INSERT_HEAD(&parent->children, group, siblings);
    struct wake_batch nobody_waits_yet = {0};
    if (parent->cancel->head.closed) cancel_alone(group, &nobody_waits_yet);
    lock_release(&tree_lock);
}

/* Under the tree's lock. */
static void unnest(cede_group *group)
{
    if (!group->parent) return;
    LIST_REMOVE(group, siblings);
    group->parent = NULL;
}

static void discard(cede_group *group)
{
    struct task *self = runtime_enter(false);
    if (group->has_deadline) call_timer_set(&group->deadline, CEDE_FOREVER);
    lock_acquire(&tree_lock, RANK_GROUP_TREE);
    unnest(group);
    while (LIST_FIRST(&group->children)) unnest(LIST_FIRST(&group->children));
    lock_release(&tree_lock);
    runtime_leave(self);
    cede_chan_free(group->cancel);
    cede_chan_free(group->places);
    KEEPING_ERRNO(free(group));
}

static bool set_up(cede_group *group, int64_t deadline)
{
    struct task *self = runtime_enter(false);
    if (self && self->fiber->cancel) nest(group, self->fiber->group);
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
    if (runtime_start()) return NULL;
    cede_group *group;
    KEEPING_ERRNO(group = calloc(1, sizeof *group));
    if (!group) return NULL;
    group->cancel = cede_chan_new(0, 0);
    group->places = opts->limit ? cede_chan_new(0, opts->limit) : NULL;
    if (group->cancel && (group->places || !opts->limit) && set_up(group, opts->deadline)) return group;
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
    error = task_start(&group->tasks, true, (cede_fn *)(void (*)(void))fn, arg, opts);
    if (error) leave_place(group);
    return error;
}

int cede_group_go(cede_group *group, cede_group_fn *fn, void *arg, int64_t deadline)
{
    return cede_group_go_with(group, fn, arg, NULL, deadline);
}

void group_run_task(struct task *task)
{
    struct fiber *fiber = task->fiber;
    cede_group *group = fiber->group = CONTAINER_OF(fiber->wg, cede_group, tasks);
    fiber->cancel = &group->cancel->head;
    int error = task_call(task), none = 0;
    fiber->cancel = NULL;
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
    if (self && self->fiber->group == group) report_fatal("cede_group_free: the caller is one of the group's tasks");
    cancel(group, false);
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
    ++*shield_depth(self);
    if (self) self->fiber->cancel = NULL;
}

void cede_shield_end(void)
{
    struct task *self = task_current();
    if (!*shield_depth(self)) report_fatal("cede_shield_end: no cede_shield_begin matches it");
    if (!--*shield_depth(self) && self && self->fiber->group) self->fiber->cancel = &self->fiber->group->cancel->head;
}
