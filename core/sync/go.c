#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"
#include "core/base/settings.h"
#include "core/sched/task_life.h"
#include "core/sync/go.h"
#include "core/sync/group.h"
#include "core/sync/inherit.h"
#include "core/sync/local.h"
#include "core/sync/wg.h"

/* ---- Starting ---- */

static int start_from_thread(const struct task_spec *spec, struct task_traits traits)
{
    if (!load_racy(fiber_entry)) fiber_entry = task_fiber_main;
    struct task *task = task_new_on_plain_thread(spec, traits);
    if (!task) return -ENOMEM;
    if (spec->wg) atomic_fetch_add(wg_state(spec->wg), WG_ONE);
    struct task_list alone = list_of(task);
    ready_submit(&alone, load_relaxed(coarse_now));
    return 0;
}

ALWAYS_INLINE int start_from_task(struct task *self, const struct task_spec *spec, struct task_traits traits)
{
    struct p *p = task_p(self);
    if (LIKELY(!traits.in_group)) traits.group = self->traits.group;
    struct task *task = task_new(&p->tasks, spec, traits);
    if (LIKELY(task)) {
        if (spec->wg) atomic_fetch_add(wg_state(spec->wg), WG_ONE);
        wg_keep_in_place(spec->wg, self);
        task_spawn(p, self, task);
    }
    runtime_leave(self);
    return task ? 0 : -ENOMEM;
}

/* It takes the fields one by one, or the usual start would have to put them in memory too. */
static NOINLINE int start_with_inheritance(struct task *self, cede_fn *fn, void *arg, cede_wg *wg, char *name,
                                           struct task_traits traits)
{
    struct task_spec spec = {fn, arg, wg, name};
    int error = self ? 0 : runtime_start();
    if (error) return error;
    signal_mask mask = task_signal_mask(self);
    runtime_leave(self);
    error = inheritance_attach(&spec, mask);
    if (!error) error = self ? start_from_task(runtime_enter(false), &spec, traits) : start_from_thread(&spec, traits);
    if (error) inheritance_discard(&spec);
    return error;
}

ALWAYS_INLINE int start(cede_fn *fn, void *arg, cede_wg *wg, char *name, struct task_traits traits)
{
    struct task *self = runtime_enter(false);
    if (UNLIKELY(!self || self->fiber->carries)) return start_with_inheritance(self, fn, arg, wg, name, traits);
    return start_from_task(self, &(struct task_spec){fn, arg, wg, name}, traits);
}

static int start_plain(cede_wg *wg, cede_fn *fn, void *arg)
{
    if (UNLIKELY(!fn)) return -EINVAL;
    if (UNLIKELY(!task_current())) runtime_configure();
    return start(fn, arg, wg, NULL, (struct task_traits){.stack_class = stack_default_class});
}

int task_start(cede_wg *wg, cede_group *group, cede_fn *fn, void *arg, const cede_opts *opts)
{
    static const cede_opts defaults;
    if (!opts) opts = &defaults;
    if (!fn || opts->stack_size > STACK_SIZE_MAX) return -EINVAL;
    runtime_configure();
    unsigned stack_class = opts->stack_size ? stack_class_of(opts->stack_size) : stack_default_class;
    if (opts->packable && !sanitizers) stack_class += STACK_PACKABLE;
    char *name = NULL;
    if (opts->name) KEEPING_ERRNO(name = strdup(opts->name));
    if (opts->name && !name) return -ENOMEM;
    bool movable = opts->movable && !sanitizers;
    int error = start(fn, arg, wg, name,
                      (struct task_traits){.stack_class = stack_class,
                                           .movable = movable,
                                           .has_gate = movable,
                                           .in_group = group != NULL,
                                           .group = group ? group->cpu->index : 0});
    if (error) KEEPING_ERRNO(free(name));
    return error;
}

int cede_go(cede_fn *fn, void *arg)
{
    return start_plain(NULL, fn, arg);
}

int cede_go_with(cede_fn *fn, void *arg, const cede_opts *opts)
{
    return task_start(NULL, NULL, fn, arg, opts);
}

int cede_wg_go(cede_wg *wg, cede_fn *fn, void *arg)
{
    return wg ? start_plain(wg, fn, arg) : -EINVAL;
}

int cede_wg_go_with(cede_wg *wg, cede_fn *fn, void *arg, const cede_opts *opts)
{
    return wg ? task_start(wg, NULL, fn, arg, opts) : -EINVAL;
}

int cede_run(cede_fn *fn, void *arg)
{
    runtime_configure();
    cede_wg wg = {0};
    int error = task_start(&wg, NULL, fn, arg, &(cede_opts){.stack_size = settings.run_stack_size});
    return error ? error : cede_wg_wait(&wg, CEDE_FOREVER);
}

/* ---- Running and ending ---- */

uint64_t cede_task_id(void)
{
    struct task *self = task_current();
    return self ? self->id : 0;
}

const char *cede_task_name(void)
{
    struct task *self = task_current();
    return self && self->name ? self->name : "";
}

int task_call(struct task *task)
{
    struct fiber *fiber = task->fiber;
    if (!task->traits.movable) return ((cede_group_fn *)(void (*)(void))fiber->fn)(fiber->arg);
    fiber->own_module = (struct span){0};
    fiber->entry_frame = (uintptr_t)__builtin_frame_address(0);
    return cpu_call_scrubbed(fiber->fn, fiber->arg);
}

ALWAYS_INLINE void run(struct task *task, struct fiber *fiber)
{
    if (UNLIKELY(fiber->fn == task_with_inheritance)) inheritance_take(task);
    if (UNLIKELY(cpu_fp_modes() != sched.fp_modes)) cpu_set_fp_modes(sched.fp_modes);
    cpu_tls_store32(sched.errno_offset, 0);
    runtime_leave(task);
    if (UNLIKELY(task->traits.in_group))
        group_run_task(task);
    else if (UNLIKELY(task->traits.movable))
        task_call(task);
    else
        fiber->fn(fiber->arg);
    if (UNLIKELY(fiber->locals)) locals_destroy(&fiber->locals);
    fiber->shield_depth = fiber->interruptible_depth = 0;
}

static NOINLINE void free_name(struct task *task)
{
    char *name = task->name;
    task->name = NULL;
    while (task_names_are_being_copied()) cede_sleep(CEDE_MS); /* a dump may be reading it */
    free(name);
}

/* Returns when the fiber has another task. */
ALWAYS_INLINE void finish(struct fiber *fiber, bool is_sanitized)
{
    struct task *task = task_current();
    if (LIKELY(task) && UNLIKELY(task->name)) free_name(task);
    task = runtime_enter(false);
    struct p *p = task_p(task);
    store_release(p->tasks_ended, load_relaxed(p->tasks_ended) + 1);
    bool may_switch = run_end(p, task); /* first, so that whoever waits for the task finds it charged */
    const char *call = "the end of a task from cede_wg_go";
    if (is_sanitized && fiber->wg) order_release(fiber->wg);
    if (fiber->wg && !wg_try_add(fiber->wg, -1, call)) wg_add_and_wake(fiber->wg, -1, call, task);
    task_exit(task, fiber, may_switch, is_sanitized);
}

void task_fiber_main(void *fiber)
{
    if (sanitizers) { /* then a context runs one task, and is never resumed after it */
        sanitizers_task_begins(task_current());
        run(task_current(), fiber);
        finish(fiber, true);
    }
    for (;;) {
        run(task_current(), fiber);
        finish(fiber, false);
    }
}
