/* Starting and ending tasks. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/settings.h"
#include "core/diag/diag.h"
#include "core/sync/wg.h"

/* ---- Starting ---- */

struct request {
    cede_fn *fn;
    void *arg;
    cede_wg *wg;
    char *name;
    uint8_t stack_class;
    bool movable, in_group;
};

ALWAYS_INLINE struct task *task_new(struct task_cache *cache, struct request request, uint16_t kind)
{
    struct task *task = task_alloc(cache);
    if (UNLIKELY(!task)) return NULL;
    task->fn = request.fn;
    task->arg = request.arg;
    task->wg = request.wg;
    task->name = request.name;
    POKE(task->off_depth, 0);
    POKE(task->blocking_depth, 0);
    POKE(task->inside, true);
    task->movable = request.movable;
    task->in_group = request.in_group;
    task->stack_class = request.stack_class;
    task->kind = kind;
    order_release(task);
    if (request.wg) atomic_fetch_add(wg_state(request.wg), WG_ONE);
    return task;
}

static uint16_t kind_of(uint64_t starter, cede_fn *fn)
{
    return (uint16_t)hash_bits((starter << 20) + (uintptr_t)fn, 16);
}

static NOINLINE int start_from_thread(struct request request)
{
    int error = runtime_start();
    if (error) return error;
    sched_lock();
    struct task *task = task_new(&sched.plain_tasks, request, kind_of(pthread_self(), request.fn));
    if (task) {
        sched.plain_tasks_started++;
        list_push(&sched.ready.tasks, task);
        if (!sched_spinners()) procs_wake_one();
    }
    sched_unlock();
    return task ? 0 : -ENOMEM;
}

ALWAYS_INLINE int start(struct request request)
{
    struct task *self = runtime_enter(false);
    if (UNLIKELY(!self)) return start_from_thread(request);
    struct p *p = task_p(self);
    /* A recursion is one kind, however many starters it has. */
    uint16_t kind = request.fn == self->fiber->fn ? self->kind : kind_of(self->id, request.fn);
    struct task *task = task_new(&p->tasks, request, kind);
    if (LIKELY(task)) {
        BUMP(p->tasks_started, 1);
        runq_push(&p->runq, &p->runq.born, task);
        sched_wake_helper();
    }
    runtime_leave(self);
    return task ? 0 : -ENOMEM;
}

static int start_plain(cede_wg *wg, cede_fn *fn, void *arg)
{
    if (UNLIKELY(!fn)) return -EINVAL;
    if (UNLIKELY(!task_current())) runtime_configure();
    return start((struct request){.fn = fn, .arg = arg, .wg = wg, .stack_class = stack_default_class});
}

int task_start(cede_wg *wg, bool in_group, cede_fn *fn, void *arg, const cede_opts *opts)
{
    static const cede_opts defaults;
    if (!opts) opts = &defaults;
    if (!fn || opts->stack_size > STACK_SIZE_MAX) return -EINVAL;
    runtime_configure();
    struct request request = {
        .fn = fn, .arg = arg, .wg = wg, .movable = opts->movable && !checkers, .in_group = in_group};
    request.stack_class = opts->stack_size ? stack_class_of(opts->stack_size) : stack_default_class;
    if (opts->packable && !checkers) request.stack_class += STACK_PACKABLE;
    if (opts->name) KEEPING_ERRNO(request.name = strdup(opts->name));
    if (opts->name && !request.name) return -ENOMEM;
    int error = start(request);
    if (error) KEEPING_ERRNO(free(request.name));
    return error;
}

int cede_go(cede_fn *fn, void *arg)
{
    return start_plain(NULL, fn, arg);
}

int cede_go_with(cede_fn *fn, void *arg, const cede_opts *opts)
{
    return task_start(NULL, false, fn, arg, opts);
}

int cede_wg_go(cede_wg *wg, cede_fn *fn, void *arg)
{
    return wg ? start_plain(wg, fn, arg) : -EINVAL;
}

int cede_wg_go_with(cede_wg *wg, cede_fn *fn, void *arg, const cede_opts *opts)
{
    return wg ? task_start(wg, false, fn, arg, opts) : -EINVAL;
}

int cede_run(cede_fn *fn, void *arg)
{
    runtime_configure();
    cede_wg wg = {0};
    int error = task_start(&wg, false, fn, arg, &(cede_opts){.stack_size = settings.run_stack_size});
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
    if (!task->movable) return ((cede_group_fn *)(void (*)(void))fiber->fn)(fiber->arg);
    fiber->own_module = (struct span){0};
    fiber->entry_frame = (uintptr_t)__builtin_frame_address(0);
    return cpu_call_scrubbed(fiber->fn, fiber->arg);
}

ALWAYS_INLINE void run(struct task *task, struct fiber *fiber)
{
    if (UNLIKELY(cpu_fp_modes() != sched.fp_modes)) cpu_set_fp_modes(sched.fp_modes);
    cpu_tls_store32(sched.errno_offset, 0);
    runtime_leave(task);
    if (UNLIKELY(task->in_group))
        group_run_task(task);
    else if (UNLIKELY(task->movable))
        task_call(task);
    else
        fiber->fn(fiber->arg);
    if (UNLIKELY(fiber->locals)) locals_destroy(&fiber->locals);
    fiber->shield_depth = 0;
}

static NOINLINE void free_name(struct task *task)
{
    char *name = task->name;
    task->name = NULL;
    while (inspect_is_copying_a_name()) cede_sleep(CEDE_MS); /* a dump may be reading it */
    free(name);
}

/* Returns when the fiber has another task. */
ALWAYS_INLINE void finish(struct fiber *fiber, bool checked)
{
    struct task *task = task_current();
    if (LIKELY(task) && UNLIKELY(task->name)) free_name(task);
    task = runtime_enter(false);
    struct m *m = task->m;
    struct p *p = task_p(task);
    STORE_RELEASE(p->tasks_ended, PEEK(p->tasks_ended) + 1);
    const char *call = "the end of a task from cede_wg_go";
    if (checked && fiber->wg) order_release(fiber->wg);
    if (fiber->wg && !wg_try_add(fiber->wg, -1, call)) wg_add_and_wake(fiber->wg, -1, call, task);
    if (UNLIKELY(task->movable)) preempt_close_gate(m);
    if (TRACING) trace_turn_ends(p, "ended");
    m_set_task(m, NULL);
    task_free(&p->tasks, task);

    struct task *next = NULL;
    if (UNLIKELY(fiber->lock_depth)) {
        fiber->lock_depth = 0;
        m->must_end = true;
    } else {
        next = pick_quickly(p, NULL);
    }
    if (!checked && next && !next->started && next->stack_class == fiber->stack_class &&
        !PEEK(sched.admission_is_closed)) {
        task_bind(next, fiber, m); /* it runs on this very stack, with no switch at all */
        m_set_task(m, next);
        return;
    }
    if (!checked && LIKELY(fiber->stack_class == stack_default_class)) {
        fiber_cache_push(&p->fibers, fiber);
        switch_from(m, fiber, next);
    } else {
        m->dead_fiber = fiber; /* the shared pool may have it only once this thread is off it */
        m->chosen = next;
        switch_to_scheduler(m, fiber, true);
    }
}

void task_fiber_main(void *fiber)
{
    if (checkers) { /* then a context runs one task, and is never resumed after it */
        checkers_task_begins(task_current());
        run(task_current(), fiber);
        finish(fiber, true);
    }
    for (;;) {
        run(task_current(), fiber);
        finish(fiber, false);
    }
}
