/* A task is read like a sequence lock: whatever was seen counts only if its id, and its saved stack pointer, are the
 * same afterwards. That is safe because descriptors are never unmapped, and stacks are not while an inspection goes on.
 *
 * No system call of a task's may be interrupted. So a thread that sleeps is located through /proc, and one that runs is
 * stopped for a moment by a timer on its CPU clock; on a kernel where that can interrupt, only as the process ends. */
#include "core/diag/inspect.h"
#include "core/diag/groups.h"
#include "core/diag/stack_search.h"
#include "core/diag/watchdog.h"
#include "core/sched/task_life.h"
#include "core/stack/readers.h"
#include "core/sync/inherit.h"
#include "platform/kernel.h"
#include "preempt/handler.h"

#define URGENT_WAIT (3 * CEDE_SEC)
#define SAMPLE_WAIT (200 * CEDE_MS)

enum { TRIES = 4 };

enum { SAMPLE_NONE, SAMPLE_WANTED, SAMPLE_TAKEN, SAMPLE_OFFERED };

static void *own_context;
static bool may_sample;

static struct {
    atomic_uint state;
    struct task *_Atomic task;
    void *context;
} sample;

void inspect_begin(void *context, bool urgent)
{
    stacks_begin_reading(urgent ? os_now() + URGENT_WAIT : CEDE_FOREVER);
    own_context = context;
    may_sample = urgent || os_kernel_kind() == KERNEL_CURRENT;
    sanitizers_ignore_begin();
}

void inspect_end(void)
{
    sanitizers_ignore_end();
    stacks_end_reading();
}

static bool change_sample(unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&sample.state, &from, to);
}

bool inspect_on_signal(struct task *task, void *context)
{
    if (watchdog_on_signal(context)) return true;
    if (!task || load_relaxed(sample.task) != task || !change_sample(SAMPLE_WANTED, SAMPLE_TAKEN)) return false;
    sample.context = context;
    if (!change_sample(SAMPLE_TAKEN, SAMPLE_OFFERED)) return false;
    os_futex_wake(&sample.state);
    /* Not for ever: this thread may hold a lock that the unwinder needs. Not asleep, or sysmon would take its P. */
    for (int64_t until = os_now() + SAMPLE_WAIT;
         load_relaxed(sample.state) == SAMPLE_OFFERED && load_relaxed(sample.task) == task;) {
        if (os_now() > until) change_sample(SAMPLE_OFFERED, SAMPLE_NONE);
        os_yield();
    }
    return false;
}

static bool trace_running(struct task *task, struct m *m, struct backtrace *trace)
{
    int timer = may_sample && preempt_handler_is_ready() ? os_cpu_timer_create(m->tid) : -1;
    if (timer < 0) return false;
    store_relaxed(sample.task, task);
    atomic_store(&sample.state, SAMPLE_WANTED);
    os_cpu_timer_arm(timer);
    int64_t until = os_now() + SAMPLE_WAIT;
    unsigned state;
    while ((state = load_acquire(sample.state)) != SAMPLE_OFFERED && os_now() < until) {
        if (load_relaxed(m->task) != task || os_thread_asleep(m->tid) == 1) until = min64(until, os_now() + CEDE_MS);
        os_futex_wait(&sample.state, state, os_now() + CEDE_MS);
    }
    if (state == SAMPLE_OFFERED) backtrace_from_signal(trace, sample.context);
    bool waited = atomic_exchange(&sample.state, SAMPLE_NONE) == SAMPLE_OFFERED;
    os_cpu_timer_delete(timer);
    return state == SAMPLE_OFFERED && waited;
}

SCANS_STACKS static void describe(struct task *task, struct fiber *fiber, struct m *m, struct snapshot *snapshot)
{
    struct wait *wait = load_racy(fiber->wait);
    snapshot->tid = m ? m->tid : 0;
    if (wait && load_relaxed(wait->result) == WAIT_PENDING && (unsigned)wait->reason < WAIT_REASONS) {
        snapshot->state = SHOWN_WAITING;
        snapshot->reason = wait->reason;
        snapshot->object = wait->object;
        snapshot->deadline = wait->deadline;
        snapshot->since = wait->since;
    } else if (!m || load_racy(m->state) == M_QUEUED) {
        bool preempted = load_relaxed(task->state) == TASK_PREEMPTED;
        snapshot->state = preempted ? SHOWN_PREEMPTED : SHOWN_RUNNABLE;
        snapshot->since = preempted ? fiber->stopped_at : 0;
    } else {
        struct p *p = load_relaxed(m->p);
        bool blocked = task != task_current() && os_thread_asleep(m->tid) == 1;
        snapshot->state = blocked ? SHOWN_BLOCKED : SHOWN_RUNNING;
        if (!p && blocked) snapshot->since = fiber->stopped_at;
        if (p && p->run_schedtick == load_relaxed(m->schedtick)) snapshot->since = p->run.began;
    }
}

/* The saved context; for a packed task, in a scratch copy of its stack whose frame pointers have been moved to match.
 */
static void *unpacked(struct fiber *fiber, void *sp)
{
    static uintptr_t scratch[BLOCK_SIZE_MAX / sizeof(uintptr_t)] OWN_CACHE_LINE;
    const uintptr_t *copy = load_racy(fiber->packed_copy);
    struct span live = {(uintptr_t)sp, (uintptr_t)fiber->top};
    if (!copy || live.end - live.begin != load_racy(fiber->packed_size) || live.end - live.begin > sizeof scratch)
        return sp;
    stack_copy_words(scratch, copy, live.end - live.begin, live, scratch);
    return scratch;
}

static bool trace_by_search(struct task *task, struct fiber *fiber, struct m *m, struct backtrace *trace)
{
    int64_t cpu_time = os_thread_cpu_time(m->tid);
    backtrace_from_search(trace, fiber_stack(fiber));
    return load_relaxed(m->task) == task && os_thread_cpu_time(m->tid) == cpu_time;
}

static bool trace_started(struct task *task, struct fiber *fiber, struct m *m, void *sp, struct backtrace *trace)
{
    void *frame = load_racy(fiber->signal_frame);
    trace->entry = (uintptr_t)load_racy(fiber->fn);
    trace->is_in_cede_call = !frame && (sp || load_racy(m->state) == M_QUEUED || load_racy(fiber->wait));
    trace->count = trace->complete = trace->is_inferred = 0;
    if (!backtraces_can_be_had()) return true;
    if (task == task_current()) {
        trace->is_in_cede_call = !own_context;
        own_context ? backtrace_from_signal(trace, own_context) : backtrace_from_here(trace);
    } else if (frame) {
        backtrace_from_signal(trace, frame);
        return load_racy(fiber->signal_frame) == frame;
    } else if (sp) {
        backtrace_from_saved(trace, unpacked(fiber, sp),
                             task_is_packable(task) ? (struct span){0} : fiber_stack(fiber));
        return load_relaxed(fiber->sp) == sp;
    } else {
        struct sleeping_place place = os_thread_place(m->tid);
        if (place.is_withheld && os_thread_asleep(m->tid) == 1) return trace_by_search(task, fiber, m, trace);
        if (!place.pc) return trace_running(task, m, trace);
        backtrace_from_sleeper(trace, place, fiber_stack(fiber));
        return load_relaxed(m->task) == task && os_thread_place(m->tid).sp == place.sp;
    }
    return true;
}

/* Says whether the task held still. */
static bool read_task(struct task *task, struct snapshot *snapshot, struct backtrace *trace)
{
    cede_fn *fn = inheritance_peek_function(task);
    atomic_thread_fence(memory_order_acquire);
    bool started = task_has_started(task);
    struct fiber *fiber = __atomic_load_n(&task->fiber, __ATOMIC_ACQUIRE);
    if (!started) {
        snapshot->state = SHOWN_NEW;
        if (trace)
            *trace = (struct backtrace){trace->frames, 0, trace->capacity, .complete = true, .entry = (uintptr_t)fn};
        return true;
    }
    struct m *m = load_racy(task->m);
    atomic_thread_fence(memory_order_acquire);
    if (load_racy(task->id) != snapshot->id) return false; /* a new task's function may lie where the M did */
    void *sp = load_acquire(fiber->sp);
    describe(task, fiber, sp ? NULL : m, snapshot);
    return !trace || trace_started(task, fiber, m, sp, trace);
}

bool inspect_task(struct task *task, struct snapshot *snapshot, struct backtrace *trace)
{
    uint64_t id = __atomic_load_n(&task->id, __ATOMIC_ACQUIRE);
    bool held_still = false;
    for (int i = 0; i < TRIES && !held_still; i++) {
        *snapshot = (struct snapshot){.id = id, .state = SHOWN_RUNNING};
        task_copy_name(task, snapshot->name);
        snapshot->group = group_shown_for(task->traits.group);
        held_still = read_task(task, snapshot, trace);
        if (!id || load_racy(task->id) != id) return false;
    }
    if (trace && !held_still) trace->count = trace->complete = trace->is_inferred = 0;
    return true;
}

void snapshot_print_state(struct output *out, const struct snapshot *snapshot)
{
    static const char *const names[] = {
        [SHOWN_NEW] = "not started",
        [SHOWN_RUNNABLE] = "runnable",
        [SHOWN_RUNNING] = "running",
        [SHOWN_PREEMPTED] = "preempted",
        [SHOWN_BLOCKED] = "blocked in the kernel",
    };
    if (snapshot->state == SHOWN_WAITING)
        output_print(out, "waiting (%s)", wait_reason_names[snapshot->reason]);
    else
        output_print(out, "%s", names[snapshot->state]);
}
