/* The sanitizers' own interfaces. Each function is null unless its sanitizer is in the program. */
#pragma once

#include "core/base/sanitizers.h"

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
