/* Declares test cases. Each runs in a process of its own, with a time limit, and no CEDE_* variable but its own.
 * CMocka's assertions work in any task or thread: a failure aborts the process. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <cmocka.h>

struct test_case {
    const char *file;
    const char *name;
    void (*body)(void);
    int procs;          /* CEDE_MAXPROCS; 0 runs the case at 1 P and at 2, and -1 leaves the variable unset */
    bool also_movable;  /* run the case again with test_movable set */
    bool in_task;       /* run the body under cede_run, not on the main thread */
    const char *env;    /* "NAME=value NAME=value" */
    int seconds;        /* the time limit; 0 for 30 */
    int dies_by;        /* the signal that must end the process */
    const char *prints; /* text that the process's output must contain */
    struct test_case *next;
};

/* Whether this run of the case should start its tasks as movable. */
extern bool test_movable;

void test_register(struct test_case *test);

/* The path of a file in the build folder, such as "examples/spin". It lasts as long as the process. */
const char *test_built(const char *relative);

/* The command that runs the build's programs, this one included, from TEST_EMULATOR. Null if they run natively. */
const char *test_emulator(void);

/* Skips the case if it runs under an emulator, for want of something that only the kernel itself gives. */
void test_needs_native(const char *missing_feature);

/* TEST_SLOWDOWN, or 1: how many times longer a case may take, and wait, on a machine that is emulated. */
int test_slowdown(void);

/* Whether TEST_GVISOR is set. The tests do not take the library's word for it. */
bool test_on_gvisor(void);

/* Ends the case as skipped, for want of a kernel or CPU feature. */
__attribute__((noreturn)) void test_skip(const char *missing_feature);

#ifdef __cplusplus
}
#endif

/* TEST(a_closed_channel_drains, .procs = 1, .in_task = true) { ... } */
#define TEST(behaviour, ...)                                                                                           \
    static void behaviour(void);                                                                                       \
    __attribute__((constructor)) static void register_##behaviour(void)                                                \
    {                                                                                                                  \
        static struct test_case test = {.file = __FILE__, .name = #behaviour, .body = behaviour, __VA_ARGS__};         \
        test_register(&test);                                                                                          \
    }                                                                                                                  \
    static void behaviour(void)
