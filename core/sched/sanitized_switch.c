#include "core/sched/sanitized_switch.h"

#include <stdlib.h>

#include "core/base/process.h"
#include "core/base/sanitizer_calls.h"
#include "core/sched/task_pool.h"
#include "core/stack/stack.h"

/* To find uses after return, ASan keeps locals off the stack, where LSan looks only for tasks that have a thread. */
SCANS_STACKS static bool keep_what_fake_frames_hold(struct task *task, void *unused)
{
    (void)unused;
    struct fiber *fiber = task_has_started(task) ? task->fiber : NULL;
    void **word = fiber ? load_acquire(fiber->sp) : NULL;
    for (void *begin, *end; word && fiber->sanitizer.fake_stack && word < (void **)fiber->top; word++)
        if (__asan_addr_is_in_fake_stack(fiber->sanitizer.fake_stack, *word, &begin, &end))
            for (void **local = begin; local < (void **)end; local++) __lsan_ignore_object(*local);
    return true;
}

static atomic_bool exiting; /* then no fake stack is unmapped any more */

static void before_leak_check(void)
{
    atomic_store(&exiting, true);
    if (!process_is_forked) tasks_visit(keep_what_fake_frames_hold, NULL);
}

void sanitizers_watch_exit(void)
{
    if ((sanitizers & SANITIZER_ADDRESS) && (sanitizers & SANITIZER_LEAK)) (void)atexit(before_leak_check);
}

static size_t size_of(struct span span)
{
    return span.end - span.begin;
}

void sanitizers_thread_begins(struct m *m)
{
    if (!(sanitizers & SANITIZER_THREAD)) return;
    m->sanitizer.race_state = __tsan_get_current_fiber();
    AnnotateBenignRaceSized(__FILE__, __LINE__, (void *)m->storage.begin, size_of(m->storage),
                            "tasks take turns with errno and the other thread-locals");
}

/* With a null `fake_stack`, the context that is left will never be resumed. */
static void announce_switch(void **fake_stack, struct span stack, void *race_state)
{
    if (sanitizers & SANITIZER_ADDRESS) __sanitizer_start_switch_fiber(fake_stack, (void *)stack.begin, size_of(stack));
    if (sanitizers & SANITIZER_THREAD) __tsan_switch_to_fiber(race_state, SWITCH_ORDERS_NOTHING);
}

void sanitizers_switch_to_task(struct m *m, struct fiber *fiber, void *sp)
{
    if ((sanitizers & SANITIZER_THREAD) && !fiber->sanitizer.race_state)
        fiber->sanitizer.race_state = __tsan_create_fiber(0);
    announce_switch(&m->sanitizer.fake_stack, fiber_stack(fiber), fiber->sanitizer.race_state);
    cpu_switch(&m->scheduler_sp, sp);
    if (sanitizers & SANITIZER_ADDRESS) __sanitizer_finish_switch_fiber(m->sanitizer.fake_stack, NULL, NULL);
}

static void arrive(struct task *task)
{
    if (!(sanitizers & SANITIZER_ADDRESS)) return;
    const void *bottom;
    size_t size;
    __sanitizer_finish_switch_fiber(task->fiber->sanitizer.fake_stack, &bottom, &size);
    task->m->scheduler_stack = (struct span){(uintptr_t)bottom, (uintptr_t)bottom + size};
}

void sanitizers_switch_to_scheduler(struct m *m, struct fiber *fiber, bool for_good)
{
    void **fake_stack = for_good && !atomic_load(&exiting) ? NULL : &fiber->sanitizer.fake_stack;
    announce_switch(fake_stack, m->scheduler_stack, m->sanitizer.race_state);
    cpu_switch(&fiber->sp, load_relaxed(m->scheduler_sp));
    arrive(task_current());
}

void sanitizers_task_begins(struct task *task)
{
    arrive(task);
    order_acquire(task);
    if (sanitizers & SANITIZER_THREAD)
        __tsan_set_fiber_name(task->fiber->sanitizer.race_state, task->name ? task->name : "task");
}
