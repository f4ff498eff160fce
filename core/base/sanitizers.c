#include "core/base/sanitizers.h"

#include <stdlib.h>

#include "core/sched/sched.h"

#define WEAK __attribute__((weak))

// NOLINTBEGIN(bugprone-reserved-identifier)
WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_bottom, size_t *old_size);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **begin, void **end);
WEAK void __lsan_register_root_region(const void *start, size_t size);
WEAK void __lsan_unregister_root_region(const void *start, size_t size);
WEAK void __lsan_ignore_object(const void *block);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
WEAK void __tsan_set_fiber_name(void *fiber, const char *name);
// NOLINTEND(bugprone-reserved-identifier)
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line); /* and reads */
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);
WEAK void AnnotateBenignRaceSized(const char *file, int line, void *start, size_t size, const char *why);

/* Tasks that follow each other on a thread are not ordered by that, so races show on one P too. */
enum { SWITCH_ORDERS_NOTHING = 1 };
enum {
    VALGRIND_IS_RUNNING = 0x1001,
    VALGRIND_ADD_STACK = 0x1501,
    VALGRIND_REMOVE_STACK = 0x1502,
    VALGRIND_MUTE = 0x1801
};

uint8_t checkers;

/* To find uses after return, ASan keeps locals off the stack, where LSan looks only for tasks that have a thread. */
SCANS_STACKS static bool keep_what_fake_frames_hold(struct task *task, void *unused)
{
    (void)unused;
    struct fiber *fiber = __atomic_load_n(&task->started, __ATOMIC_ACQUIRE) ? task->fiber : NULL;
    void **word = fiber ? LOAD_ACQUIRE(fiber->sp) : NULL;
    for (void *begin, *end; word && fiber->checked.fake_stack && word < (void **)fiber->top; word++)
        if (__asan_addr_is_in_fake_stack(fiber->checked.fake_stack, *word, &begin, &end))
            for (void **local = begin; local < (void **)end; local++) __lsan_ignore_object(*local);
    return true;
}

static atomic_bool exiting; /* then no fake stack is unmapped any more */

static void before_leak_check(void)
{
    atomic_store(&exiting, true);
    if (!sched.forked) tasks_visit(keep_what_fake_frames_hold, NULL);
}

void checkers_find(void)
{
    if (__sanitizer_start_switch_fiber) checkers |= CHECKER_ADDRESS;
    if (__lsan_register_root_region) checkers |= CHECKER_LEAK;
    if (__tsan_switch_to_fiber) checkers |= CHECKER_THREAD;
    if (cpu_ask_valgrind(VALGRIND_IS_RUNNING, 0, 0)) checkers |= CHECKER_VALGRIND;
    if ((checkers & CHECKER_ADDRESS) && (checkers & CHECKER_LEAK)) (void)atexit(before_leak_check);
}

void checkers_ignore_begin(void)
{
    if (RACES_ARE_CHECKED) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    cpu_ask_valgrind(VALGRIND_MUTE, 1, 0);
}

void checkers_ignore_end(void)
{
    if (RACES_ARE_CHECKED) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    cpu_ask_valgrind(VALGRIND_MUTE, (uintptr_t)-1, 0);
}

static size_t size_of(struct span span)
{
    return span.end - span.begin;
}

void checkers_thread_begins(struct m *m)
{
    if (!(checkers & CHECKER_THREAD)) return;
    m->checked.race_state = __tsan_get_current_fiber();
    AnnotateBenignRaceSized(__FILE__, __LINE__, (void *)m->storage.begin, size_of(m->storage),
                            "tasks take turns with errno and the other thread-locals");
}

void checkers_add_roots(void *start, size_t size)
{
    if (checkers & CHECKER_LEAK) __lsan_register_root_region(start, size);
}

void checkers_remove_roots(void *start, size_t size)
{
    if (checkers & CHECKER_LEAK) __lsan_unregister_root_region(start, size);
}

/* An earlier task's pointers would hide leaks, and its accesses would look like races. */
static void wipe(struct fiber *fiber)
{
    char *bottom = (char *)(fiber_stack(fiber).begin & -os_page_size());
    if (RACES_ARE_CHECKED) checkers_ignore_begin();
    os_map_afresh_in_view(bottom, (size_t)(fiber->top - bottom));
    if (RACES_ARE_CHECKED) checkers_ignore_end();
    fiber->arg = fiber->wg = NULL;
    POKE(fiber->sp, cpu_context_make(fiber->top, task_fiber_main, fiber));
}

void checkers_add_fiber(struct fiber *fiber)
{
    fiber->top -= (uintptr_t)fiber->top % os_page_size(); /* the fiber's own page is never wiped */
    fiber->checked.stack_id = cpu_ask_valgrind(VALGRIND_ADD_STACK, fiber_stack(fiber).begin, (uintptr_t)fiber->top);
    wipe(fiber);
}

void checkers_renew_fiber(struct fiber *fiber)
{
    char *sp = PEEK(fiber->sp);
    if (checkers & CHECKER_ADDRESS) __asan_unpoison_memory_region(sp, (size_t)(fiber->top - sp));
    if (checkers & CHECKER_THREAD) __tsan_destroy_fiber(fiber->checked.race_state);
    fiber->checked.race_state = fiber->checked.fake_stack = NULL;
    wipe(fiber);
}

void checkers_remove_fiber(struct fiber *fiber)
{
    cpu_ask_valgrind(VALGRIND_REMOVE_STACK, fiber->checked.stack_id, 0);
}

/* With a null `fake_stack`, the context that is left will never be resumed. */
static void announce_switch(void **fake_stack, struct span stack, void *race_state)
{
    if (checkers & CHECKER_ADDRESS) __sanitizer_start_switch_fiber(fake_stack, (void *)stack.begin, size_of(stack));
    if (checkers & CHECKER_THREAD) __tsan_switch_to_fiber(race_state, SWITCH_ORDERS_NOTHING);
}

void checkers_switch_to_task(struct m *m, struct fiber *fiber, void *sp)
{
    if ((checkers & CHECKER_THREAD) && !fiber->checked.race_state) fiber->checked.race_state = __tsan_create_fiber(0);
    announce_switch(&m->checked.fake_stack, fiber_stack(fiber), fiber->checked.race_state);
    cpu_switch(&m->scheduler_sp, sp);
    if (checkers & CHECKER_ADDRESS) __sanitizer_finish_switch_fiber(m->checked.fake_stack, NULL, NULL);
}

static void arrive(struct task *task)
{
    if (!(checkers & CHECKER_ADDRESS)) return;
    const void *bottom;
    size_t size;
    __sanitizer_finish_switch_fiber(task->fiber->checked.fake_stack, &bottom, &size);
    task->m->checked.stack = (struct span){(uintptr_t)bottom, (uintptr_t)bottom + size};
}

void checkers_switch_to_scheduler(struct m *m, struct fiber *fiber, bool for_good)
{
    void **fake_stack = for_good && !atomic_load(&exiting) ? NULL : &fiber->checked.fake_stack;
    announce_switch(fake_stack, m->checked.stack, m->checked.race_state);
    cpu_switch(&fiber->sp, PEEK(m->scheduler_sp));
    arrive(task_current());
}

void checkers_task_begins(struct task *task)
{
    arrive(task);
    order_acquire(task);
    if (checkers & CHECKER_THREAD)
        __tsan_set_fiber_name(task->fiber->checked.race_state, task->name ? task->name : "task");
}
