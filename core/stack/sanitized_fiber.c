#include "core/stack/sanitized_fiber.h"

#include "core/base/sanitizer_calls.h"
#include "core/stack/stack.h"

/* An earlier task's pointers would hide leaks, and its accesses would look like races. */
static void wipe(struct fiber *fiber)
{
    char *bottom = (char *)(fiber_stack(fiber).begin & -os_page_size());
    UNSEEN_BY_TSAN(os_map_afresh_in_view(bottom, (size_t)(fiber->top - bottom)));
    fiber->arg = fiber->wg = NULL;
    store_relaxed(fiber->sp, cpu_context_make(fiber->top, fiber_entry, fiber));
}

void sanitizers_add_fiber(struct fiber *fiber)
{
    fiber->top -= (uintptr_t)fiber->top % os_page_size(); /* the fiber's own page is never wiped */
    fiber->sanitizer.stack_id = cpu_ask_valgrind(VALGRIND_ADD_STACK, fiber_stack(fiber).begin, (uintptr_t)fiber->top);
    wipe(fiber);
}

void sanitizers_renew_fiber(struct fiber *fiber)
{
    char *sp = load_relaxed(fiber->sp);
    if (sanitizers & SANITIZER_ADDRESS) __asan_unpoison_memory_region(sp, (size_t)(fiber->top - sp));
    if (sanitizers & SANITIZER_THREAD) __tsan_destroy_fiber(fiber->sanitizer.race_state);
    fiber->sanitizer.race_state = fiber->sanitizer.fake_stack = NULL;
    wipe(fiber);
}

void sanitizers_remove_fiber(struct fiber *fiber)
{
    cpu_ask_valgrind(VALGRIND_REMOVE_STACK, fiber->sanitizer.stack_id, 0);
}
