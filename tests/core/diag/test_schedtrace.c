/* CEDE_DEBUG=schedtrace and scheddetail. The case reads its own stderr. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/scenes.h"

#define N "[0-9]+"

TEST(the_summary_is_in_gos_format, .procs = 2, .env = "CEDE_DEBUG=schedtrace=10")
{
    for (int i = 0; i < 3; i++) start_named("spinner", spin_for_ever, NULL);
    await_stderr("^SCHED " N "ms: gomaxprocs=2 idleprocs=0 threads=" N
                 " spinningthreads=0 needspinning=1 idlethreads=" N " runqueue=1 \\[0 0\\]$");
    assert_lacks(text_of(STDERR_FILENO), "\n ");
}

static void keep_p_with_five_queued(void *unused)
{
    cede_preempt_off();
    for (int i = 0; i < 5; i++) start_named(NULL, return_at_once, NULL);
    spin_for_ever(unused);
}

TEST(the_brackets_hold_each_local_queue, .procs = 1, .env = "CEDE_DEBUG=schedtrace=10")
{
    start_named("starter", keep_p_with_five_queued, NULL);
    await_stderr("gomaxprocs=1 idleprocs=0 .* runqueue=0 \\[5\\]$");
}

TEST(an_idle_runtime_gets_a_line_each_period, .procs = 3, .env = "CEDE_DEBUG= SchedTrace = 0.02 s ")
{
    run_named("brief", return_at_once, NULL);
    await_stderr("^(SCHED.*\n){3}SCHED " N "ms: gomaxprocs=3 idleprocs=3 .*needspinning=0 .* runqueue=0 \\[0 0 0\\]$");
    int period = 0;
    for (const char *line = text_of(STDERR_FILENO); (line = strstr(line, "SCHED")); line++)
        assert_true(number_after(line, "SCHED ") >= 20 * period++);
}

TEST(the_detail_has_each_p_thread_and_task, .procs = 1, .env = "CEDE_DEBUG=schedtrace=10,scheddetail=1")
{
    start_named(HOSTILE_NAME, park_for_ever, NULL);
    for (int i = 0; i < 2; i++) start_named("spinner", spin_for_ever, NULL);
    await_stderr("^  preemptions: keptthread=[1-9][0-9]* switched=0 borrowed=" N " backstops=" N " cooperative=" N
                 " declined=" N " handoffs=" N " steals=0\n  cgroup: limit=[0-9.]+ throttledperiods=" N " throttled=" N
                 "ms\n  P0: status=running m=" N " runqsize=0 timerslen=0$");
    await_stderr("^  M" N ": p=0 curg=[23] spinning=false$");
    await_stderr("^  G[23]: status=running m=" N " name=\"spinner\"$");
    await_stderr("^  G[23]: status=preempted m=" N " name=\"spinner\"$");
    await_stderr("^  G1: status=waiting");
    assert_contains(text_of(STDERR_FILENO),
                    "  G1: status=waiting (wait group) m=nil name=\"" HOSTILE_NAME_SHOWN "\"\n");
}

TEST(the_detail_and_a_dump_have_each_group, .procs = 1, .env = "CEDE_DEBUG=schedtrace=10,scheddetail=1")
{
    start_throttled_group();
    await_stderr("^  group 1 \".*" THROTTLED_GROUP);
    assert_contains(text_of(STDERR_FILENO), "group 1 \"" HOSTILE_NAME_SHOWN "\"");
    assert_matches(dump_now(), "^group 1 \".*" THROTTLED_GROUP);
    assert_matches(dump_now(), "^task 1.*, in group 1");
}

TEST(a_bad_period_or_key_is_named, .procs = 1, .env = "CEDE_DEBUG=schedtrace=often,hogreport=-1,shedtrace=5")
{
    run_named("brief", return_at_once, NULL);
    const char *text = text_of(STDERR_FILENO);
    assert_matches(text, "^cede: CEDE_DEBUG: \"schedtrace=often\" is not understood; expected a time");
    assert_matches(text, "^cede: CEDE_DEBUG: \"hogreport=-1\" is not understood");
    assert_matches(text, "^cede: CEDE_DEBUG: \"shedtrace=5\" has an unknown key; .*schedtrace, scheddetail, hogreport");
    assert_int_equal(count_occurrences(text, "\n"), 3);
}

enum stderr_state { CLOSED, WITHOUT_READER, NEVER_READ, STDERR_STATES };

static void sleep_often(void *unused)
{
    (void)unused;
    for (int i = 0; i < 20; i++) cede_sleep(2 * CEDE_MS);
}

static void work_without_stderr(void *state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 4096) > 0);
    dup2(ends[1], STDERR_FILENO);
    if (*(int *)state == CLOSED) close(STDERR_FILENO);
    if (*(int *)state == WITHOUT_READER) close(ends[0]);
    start_named("spinner", spin_for_ever, NULL);
    for (int i = 0; i < 300; i++) start_named("parked", park_for_ever, NULL);
    run_named("sleeper", sleep_often, NULL);
    assert_contains(dump_now(), "\"spinner\"");
}

TEST(a_stderr_that_takes_nothing_does_not_stop_the_runtime, .procs = 1)
{
    for (int state = 0; state < STDERR_STATES; state++) {
        struct child child = play(work_without_stderr, &state, "CEDE_DEBUG=schedtrace=1,scheddetail=1,hogreport=1");
        assert_exited(&child, 0);
    }
}
