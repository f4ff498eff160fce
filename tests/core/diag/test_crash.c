/* What is said when a task overflows its stack, or crashes in another way. test_stack.c checks where the guard lies. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/scenes.h"

struct crash {
    cede_fn *fn;
    void *arg;
    void (*handler)(int, siginfo_t *, void *); /* for SIGSEGV, installed before cede's */
    const char *name;
    bool on_plain_thread, without_stderr;
};

static void crash_now(void *arg)
{
    struct crash *crash = arg;
    struct sigaction action = {.sa_sigaction = crash->handler, .sa_flags = SA_SIGINFO};
    if (crash->handler) sigaction(SIGSEGV, &action, NULL);
    if (crash->without_stderr) close(STDERR_FILENO);
    start_named("bystander", park_for_ever, NULL);
    if (crash->on_plain_thread)
        crash->fn(crash->arg);
    else
        run_named(crash->name ? crash->name : "victim", crash->fn, crash->arg);
}

static const char *last_words(struct crash crash, int signal, const char *env)
{
    struct child child = play(crash_now, &crash, env);
    assert_died_by(&child, signal);
    return child.err;
}

/* ---- Overflow ---- */

static volatile bool always = true;

static NAMED void descend(void *frame_size)
{
    volatile char *frame = alloca((size_t)frame_size);
    frame[0] = 1;
    if (always) descend(frame_size);
    frame[0]++;
}

static NAMED void start_descent(void *frame_size)
{
    descend(frame_size);
    KEEP_FRAME();
}

TEST(an_overflow_is_named_with_the_cure_and_a_folded_backtrace, .procs = 1, .also_movable = true)
{
    const size_t sizes[] = {16, 16 << 10, 64 << 10};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *text = last_words((struct crash){.fn = start_descent, .arg = (void *)sizes[i]}, SIGSEGV, NULL);
        assert_matches(text,
                       "^cede: stack overflow in task [0-9]+ \"victim\": its stack is 512K; .*stack_size.*CEDE_STACK");
        assert_matches(text, FRAME("descend") "    ... that frame [0-9]+ more times\n" FRAME("start_descent"));
        assert_in_range(count_occurrences(text, "\n"), 4, 6);
    }
}

static void pong(void *unused);

static NAMED void ping(void *unused)
{
    if (always) pong(unused);
    KEEP_FRAME();
}

static NAMED void pong(void *unused)
{
    ping(unused);
    KEEP_FRAME();
}

TEST(mutual_recursion_is_folded_too, .procs = 1)
{
    const char *text = last_words((struct crash){.fn = ping, .name = HOSTILE_NAME}, SIGSEGV, "CEDE_STACK=256k");
    assert_contains(text, "\"" HOSTILE_NAME_SHOWN "\": its stack is 256K");
    assert_matches(text, FRAME("p[io]ng") FRAME("p[io]ng") "    ... those 2 frames [0-9]{4} more times\n");
}

static void print_and_exit(int signal, siginfo_t *info, void *context)
{
    (void)context;
    dprintf(STDERR_FILENO, "the program got signal %d at %p\n", signal, info->si_addr);
    _exit(7);
}

TEST(an_overflow_is_not_passed_to_the_programs_handler, .procs = 1)
{
    assert_contains(last_words((struct crash){.fn = ping, .handler = print_and_exit}, SIGSEGV, NULL), "stack overflow");
}

TEST(an_overflow_ends_a_program_that_has_no_stderr, .procs = 1)
{
    assert_string_equal(last_words((struct crash){.fn = ping, .without_stderr = true}, SIGSEGV, NULL), "");
}

/* ---- Other crashes ---- */

#define NOWHERE ((void *)0x18)

static NAMED void store_at(void *address)
{
    *(volatile char *)address = 1;
}

static NAMED void store_below(void *address)
{
    store_at(address);
    KEEP_FRAME();
}

TEST(a_wild_store_names_the_task_and_the_address, .also_movable = true)
{
    const char *text = last_words((struct crash){.fn = store_below, .arg = NOWHERE}, SIGSEGV, NULL);
    assert_matches(text, "^cede: SIGSEGV in task [0-9]+ \"victim\", at address 0x18\n" FRAME("store_at")
                             FRAME("store_below"));
    assert_int_equal(count_occurrences(text, "\n"), 3);
}

static NAMED void call_at(void *address)
{
    ((cede_fn *)address)(NULL);
    KEEP_FRAME();
}

TEST(a_call_of_a_null_function_names_the_caller, .procs = 1)
{
    assert_contains(last_words((struct crash){.fn = call_at}, SIGSEGV, NULL), "call_at");
}

static NAMED void raise_signal(void *signal)
{
    (void)raise((int)(intptr_t)signal);
    KEEP_FRAME();
}

TEST(each_crash_signal_names_the_task, .procs = 1)
{
    const int signals[] = {SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        const char *text =
            last_words((struct crash){.fn = raise_signal, .arg = (void *)(intptr_t)signals[i]}, signals[i], NULL);
        assert_contains(text, sigabbrev_np(signals[i]));
        assert_matches(text, " in task [0-9]+ \"victim\"\n" ANY_LINES FRAME("raise_signal"));
    }
}

static NAMED void free_twice(void *unused)
{
    (void)unused;
    void (*volatile release)(void *) = free;
    void *block = malloc(5000), *fence = malloc(5000);
    release(block);
    release(block); // NOLINT(clang-analyzer-unix.Malloc): the crash under test
    release(fence);
}

TEST(an_abort_under_the_malloc_lock_is_reported, .procs = 1)
{
    test_not_under(ASAN | TSAN, GLIBC_MALLOC);
    const char *text = last_words((struct crash){.fn = free_twice}, SIGABRT, NULL);
    assert_matches(text, "^cede: SIGABRT in task [0-9]+ \"victim\"\n" ANY_LINES FRAME("free_twice"));
}

TEST(a_crash_goes_on_to_the_earlier_handler, .procs = 1)
{
    struct child child =
        play(crash_now, &(struct crash){.fn = store_at, .arg = NOWHERE, .handler = print_and_exit}, NULL);
    assert_exited(&child, 7);
    assert_matches(child.err, "SIGSEGV in task [0-9]+ \"victim\"" ANY_LINES "the program got signal 11 at 0x18");
}

static void allow_page(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void fault_often(void *unused)
{
    for (int i = 0; i < 100; i++) store_at(mmap(unused, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

TEST(faults_that_the_program_mends_are_reported_only_at_first, .procs = 1)
{
    struct child child = play(crash_now, &(struct crash){.fn = fault_often, .handler = allow_page}, NULL);
    assert_exited(&child, 0);
    assert_int_equal(count_occurrences(child.err, "cede: SIGSEGV"), 3);
}

TEST(a_crash_outside_any_task_blames_none, .procs = 1)
{
    assert_string_equal(
        last_words((struct crash){.fn = store_at, .arg = NOWHERE, .on_plain_thread = true}, SIGSEGV, NULL), "");
}
