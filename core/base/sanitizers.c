

#include "core/base/sanitizers.h"
#include "core/base/sanitizer_calls.h"

uint8_t sanitizers;

void sanitizers_find(void)
{
    if (__sanitizer_start_switch_fiber) sanitizers |= SANITIZER_ADDRESS;
    if (__lsan_register_root_region) sanitizers |= SANITIZER_LEAK;
    if (__tsan_switch_to_fiber) sanitizers |= SANITIZER_THREAD;
    if (cpu_ask_valgrind(VALGRIND_IS_RUNNING, 0, 0)) sanitizers |= SANITIZER_VALGRIND;
}

void sanitizers_ignore_begin(void)
{
    if (RACES_ARE_CHECKED) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    cpu_ask_valgrind(VALGRIND_MUTE, 1, 0);
}

void sanitizers_ignore_end(void)
{
    if (RACES_ARE_CHECKED) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    cpu_ask_valgrind(VALGRIND_MUTE, (uintptr_t)-1, 0);
}

void sanitizers_add_roots(void *start, size_t size)
{
    if (sanitizers & SANITIZER_LEAK) __lsan_register_root_region(start, size);
}

void sanitizers_remove_roots(void *start, size_t size)
{
    if (sanitizers & SANITIZER_LEAK) __lsan_unregister_root_region(start, size);
}
