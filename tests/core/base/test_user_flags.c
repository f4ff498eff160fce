/* What the flags of cede.pc do for a file that does not include cede.h. */
#include <signal.h>

#include "tests/storm.h"
#include "tests/user_flags.h"

static void read_errno_after_wait(uint64_t *random)
{
    int value = 1 + (int)random_below(random, 1000);
    assert_int_equal(flagged_errno_after(value, wait_somehow, random), value);
}

TEST(errno_is_right_after_a_wait, .procs = 2, .env = SHORT_SLICE)
{
    storm_until(read_errno_after_wait, often_moved);
}

static void sleep_long(void *unused)
{
    (void)unused;
    cede_sleep(PATIENCE);
}

TEST(a_frame_larger_than_the_stack_is_an_overflow, .procs = 1, .in_task = true, .dies_by = SIGSEGV,
     .prints = "cede: stack overflow in task")
{
    test_not_under(TSAN, "cede's own crash reports");
    /* Their stacks are where the frame would land. */
    for (int i = 0; i < 4; i++) assert_int_equal(cede_go(sleep_long, NULL), 0);
    cede_sleep(CEDE_MS);
    cede_wg running = {0};
    start_task(&running, flagged_large_frame, NULL);
    join_tasks(&running);
}
