/* Each M has a timer on its own CPU clock, whose signal interrupts no system call: see preempt/request.c.
 *
 * The handler does not unwind. An unwinder takes locks that the interrupted code or a queued thread may hold, and
 * faults on wrong unwind tables. So the handler copies the registers and the stack to a free slot, and the reporter
 * unwinds the copy under its watchdog. */
#include "core/diag/sampler.h"

#include "core/diag/backtrace.h"
#include "core/sched/cpu_group.h"
#include "core/sched/task_life.h"
#include "preempt/handler.h"

/* So the reporter may fall 640 ms behind. The lowest free slot is taken, and the rest cost no memory. */
enum { SLOTS_PER_CPU = 64, SLOTS_MAX = SLOTS_PER_CPU * CEDE_MAX_PROCS };

/* The unwinder reads past a copy that ends inside a large frame. */
#define SLACK ((size_t)8 << 20)

enum slot_state { SLOT_FREE, SLOT_FILLING, SLOT_FULL };

static atomic_bool is_on;
static struct cpu_sample *slots;
static _Atomic uint8_t states[SLOTS_MAX];
static size_t slot_count;
static _Atomic uint64_t lost_periods;

bool sampler_start(void)
{
    slot_count = (size_t)min64((int64_t)os_cpu_count() * SLOTS_PER_CPU, SLOTS_MAX);
    slots = os_map_sparse(slot_count * sizeof *slots + SLACK);
    if (!slots) return false;
    os_forbid_huge_pages(slots, slot_count * sizeof *slots);
    preempt_handler_is_ready();
    store_release(is_on, true);
    return true;
}

void sampler_stop(void)
{
    store_relaxed(is_on, false);
}

bool sampler_is_on(void)
{
    return load_acquire(is_on);
}

int sampler_thread_begins(void)
{
    if (!sampler_is_on()) return -1;
    /* At random, or threads that end within a period would never be seen. */
    int64_t first = 1 + SAMPLE_PERIOD * (int64_t)hash_bits(cpu_ticks(), 10) / 1024;
    int timer = os_sample_timer_create(first, SAMPLE_PERIOD);
    if (timer < 0) REPORT_ONCE("CEDE_PROFILE: cannot create a CPU timer (see RLIMIT_SIGPENDING); leaving threads out");
    return timer;
}

static void copy_names(struct cpu_sample *sample, struct task *task)
{
    sample->has_task = task;
    sample->group_count = 0;
    if (!task) return;
    task_copy_name(task, sample->task);
    struct cpu_group *group = cpu_group_at(task->traits.group);
    /* A task that is ending has let go of its group, whose record may be reused and then seem to form a ring. */
    for (unsigned steps = load_relaxed(cpu_group_end); group && steps; steps--, group = load_racy(group->parent))
        if (group->name[0] && sample->group_count < SAMPLE_GROUPS_MAX)
            name_keep(sample->groups[sample->group_count++], group->name);
}

static void copy_state(struct cpu_sample *sample, struct task *task, void *context)
{
    uintptr_t floor = frame_stack_floor(context) & -(uintptr_t)CACHE_LINE;
    struct span stack = task && task_has_started(task) ? fiber_stack(task->fiber) : (struct span){0};
    size_t size = span_holds(stack, floor) ? (size_t)min64((int64_t)(stack.end - floor), SAMPLE_STACK_MAX) : 0;
    struct span live = {floor, floor + size};
    sample->stack_words = size / sizeof(uintptr_t);
    stack_copy_words(sample->stack, (void *)floor, size, live, sample->stack);
    stack_copy_words(&sample->context, context, offsetof(ucontext_t, uc_mcontext) + sizeof(mcontext_t), live,
                     sample->stack);
}

void sampler_on_sample(struct task *task, void *context, unsigned periods)
{
    if (!sampler_is_on()) return;
    for (size_t i = 0; i < slot_count; i++) {
        uint8_t state = load_relaxed(states[i]);
        if (state != SLOT_FREE || !atomic_compare_exchange_strong(&states[i], &state, SLOT_FILLING)) continue;
        slots[i].periods = periods;
        copy_names(&slots[i], task);
        copy_state(&slots[i], task, context);
        store_release(states[i], SLOT_FULL);
        return;
    }
    atomic_fetch_add(&lost_periods, periods);
}

bool sampler_has_samples(void)
{
    for (size_t i = 0; i < slot_count; i++)
        if (load_relaxed(states[i]) == SLOT_FULL) return true;
    return false;
}

void sampler_drain(void (*visit)(struct cpu_sample *sample))
{
    for (size_t i = 0; i < slot_count; i++) {
        if (load_acquire(states[i]) != SLOT_FULL) continue;
        visit(&slots[i]);
        store_release(states[i], SLOT_FREE);
    }
}

uint64_t sampler_take_lost(void)
{
    return atomic_exchange(&lost_periods, 0);
}
