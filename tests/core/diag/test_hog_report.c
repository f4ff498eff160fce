/* CEDE_DEBUG=hogreport. The case reads its own stderr. */
#include <unistd.h>

#include "tests/scenes.h"

#define HOG(name, what) "^cede: hog: task [0-9]+ \"" name "\" has " what " for [0-9]+ m?s\n"

TEST(a_loop_without_a_checkpoint_is_named, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1,hogreport=30")
{
    start_named("hog", spin_below, NULL);
    await_stderr(HOG("hog", "held its P") FRAME("spin_for_ever") FRAME("spin_below"));
    assert_true(number_after(text_of(STDERR_FILENO), " for ") >= 30);
    cede_sleep(100 * CEDE_MS);
    assert_int_equal(count_occurrences(text_of(STDERR_FILENO), "cede: hog"), 1);
}

TEST(a_long_section_is_named, .procs = 1, .also_movable = true, .env = "CEDE_DEBUG=hogreport=20")
{
    start_named(HOSTILE_NAME, spin_in_section, NULL);
    await_stderr(HOG(".*", "held its P") FRAME("spin_for_ever"));
    assert_contains(text_of(STDERR_FILENO), "\"" HOSTILE_NAME_SHOWN "\"");
}

static int pipe_ends[2];

static NAMED void block_here(void *unused)
{
    (void)unused;
    assert_int_equal(poll(&(struct pollfd){pipe_ends[0], POLLIN, 0}, 1, -1), 1);
}

static NAMED void block_elsewhere(void *unused)
{
    block_here(unused);
    KEEP_FRAME();
}

TEST(a_blocked_thread_is_named_once_for_each_place, .env = "CEDE_DEBUG=hogreport=20")
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    assert_int_equal(pipe(pipe_ends), 0);
    for (int i = 0; i < 3; i++) start_named("one", block_here, NULL);
    await_stderr(HOG("one", "blocked its thread") ANY_LINES FRAME("block_here"));
    start_named("other", block_elsewhere, NULL);
    await_stderr(HOG("other", "blocked its thread") ANY_LINES FRAME("block_here") FRAME("block_elsewhere"));
    assert_int_equal(count_occurrences(text_of(STDERR_FILENO), "\"one\" has blocked"), 1);
}

static void sleep_on_own_thread(void *unused)
{
    (void)unused;
    cede_lock_thread();
    cede_sleep(CEDE_FOREVER);
}

/* The hog comes last, so that when it is named the others have been there for longer than the limit. */
TEST(tasks_that_wait_or_yield_are_no_hogs, .procs = 2, .env = "CEDE_DEBUG=hogreport=300")
{
    start_named("innocent", park_for_ever, NULL);
    start_named("innocent", sleep_on_own_thread, NULL);
    start_named("innocent", yield_for_ever, NULL);
    cede_sleep(50 * CEDE_MS);
    start_named("hog", spin_in_section, NULL);
    await_stderr(HOG("hog", "held its P"));
    assert_lacks(text_of(STDERR_FILENO), "innocent");
}

TEST(no_hog_is_named_by_default, .procs = 1)
{
    start_named("hog", spin_in_section, NULL);
    await_arrivals(1);
    cede_sleep(100 * CEDE_MS);
    assert_lacks(text_of(STDERR_FILENO), "cede:");
}
