/* Reports while a task holds one of the C library's locks for ever. */
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/sanitizers.h"
#include "tests/scenes.h"

static NAMED void hold_stdio(void *unused)
{
    flockfile(stdout);
    flockfile(stderr);
    spin_for_ever(unused);
    KEEP_FRAME();
}

static int spin_in_callback(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size;
    spin_for_ever(unused);
    return 1;
}

static NAMED void hold_loader(void *unused)
{
    dl_iterate_phdr(spin_in_callback, unused);
}

static ssize_t spin_in_write(void *unused, const char *text, size_t size)
{
    (void)text, (void)size;
    spin_for_ever(unused);
    return 0;
}

/* malloc_stats prints to stderr while it holds the arena's lock. */
static NAMED void hold_malloc(void *unused)
{
    stderr = fopencookie(unused, "w", (cookie_io_functions_t){.write = spin_in_write});
    (void)setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
}

static void quit_while_held(void *holder)
{
    (void)signal(SIGQUIT, SIG_DFL);
    mallopt(M_ARENA_MAX, 1);
    start_named("parked", park_for_ever, NULL);
    await_arrivals(1);
    start_named("holder", *(cede_fn **)holder, NULL);
    await_arrivals(2);
    (void)raise(SIGQUIT);
}

static const char *dump_while(cede_fn *holder)
{
    struct child child = play(quit_while_held, &holder, NULL);
    assert_died_by(&child, SIGQUIT);
    assert_contains(child.err, "\"parked\": waiting (wait group)");
    assert_contains(child.err, "\"holder\": running");
    assert_contains(child.err, "cede: 2 tasks in all\n");
    return child.err;
}

TEST(stdio_locks_take_nothing_from_a_dump, .procs = 1)
{
    assert_matches(dump_while(hold_stdio), FRAME("spin_for_ever") FRAME("hold_stdio"));
}

TEST(the_malloc_lock_takes_only_the_names_from_a_dump, .procs = 1)
{
    test_not_under(ASAN | TSAN, GLIBC_MALLOC);
    const char *holder = entry_of(dump_while(hold_malloc), "\"holder\"");
    assert_matches(holder, "\\(cede-tests\\+0x[0-9a-f]+\\)\n" ANY_LINES ".*\\(libc.so.6\\+0x[0-9a-f]+\\)\n");
    assert_matches(holder, "hold_malloc|no names: a stopped thread holds malloc's lock");
}

TEST(the_loader_lock_leaves_a_dump_its_states_and_functions, .procs = 1)
{
    assert_matches(dump_while(hold_loader),
                   "no backtrace: a stopped thread holds the loader's lock\n    its function is hold_loader\n");
}
