#include "tests/sanitizers.h"

#include "tests/runner.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
void __asan_init(void) __attribute__((weak));
void __tsan_init(void) __attribute__((weak));

/* A case leaves its memory to the end of its process; tests/checkers looks for leaks. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:allocator_may_return_null=1";
}

const char *__tsan_default_options(void)
{
    return "halt_on_error=1:atexit_sleep_ms=0:allocator_may_return_null=1";
}
// NOLINTEND(bugprone-reserved-identifier)

void test_not_under(int sanitizers, const char *missing_feature)
{
    if (sanitizers & ((__asan_init ? ASAN : 0) | (__tsan_init ? TSAN : 0))) test_skip(missing_feature);
}
