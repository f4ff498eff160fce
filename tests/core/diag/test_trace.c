/* CEDE_TRACE. The file is judged by Python's JSON parser, in read_trace.py. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/scenes.h"

/* The files are inherited by children, and need no cleaning up. */
static char *path_of(int fd)
{
    char *path;
    assert_true(asprintf(&path, "/proc/self/fd/%d", fd) > 0);
    return path;
}

static struct child play_traced(void (*scene)(void *), void *arg, const char *path)
{
    assert_int_equal(setenv("CEDE_TRACE", path, 1), 0);
    return play(scene, arg, NULL);
}

static const char *summary_of(const char *path)
{
    struct child reader =
        child_exec((const char *[]){"python3", "tests/read_trace.py", path, NULL}, (struct child_options){0});
    assert_exited(&reader, 0);
    return reader.out;
}

static const char *trace_of(void (*scene)(void *), void *arg, struct child *child)
{
    const char *path = path_of(memfd_create("trace", 0));
    *child = play_traced(scene, arg, path);
    return summary_of(path);
}

static cede_chan *channel;

static void receive_ten(void *unused)
{
    for (int i = 0; i < 10; i++) cede_chan_recv(channel, unused, CEDE_FOREVER);
}

static void do_everything(void *unused)
{
    start_named(HOSTILE_NAME, receive_ten, NULL);
    for (int i = 0; i < 10; i++) {
        cede_sleep(2 * CEDE_MS);
        cede_chan_send(channel, unused, CEDE_FOREVER);
    }
    start_named("spinner", spin_for_ever, NULL);
    cede_yield();
    for (uint64_t before = read_stats().handoffs; read_stats().handoffs == before;) usleep(10000);
    start_named("spinner", spin_for_ever, NULL);
}

static void busy_scene(void *unused)
{
    channel = cede_chan_new(0, 0);
    run_named("main", do_everything, unused);
    await_arrivals(2);
    uint64_t before = read_stats().kept_thread + read_stats().switched;
    EVENTUALLY(read_stats().kept_thread + read_stats().switched >= before + 2);
}

static void throttled_scene(void *unused)
{
    (void)unused;
    start_throttled_group();
}

TEST(a_trace_has_a_counter_for_each_group, .procs = 1)
{
    struct child child;
    const char *summary = trace_of(throttled_scene, NULL, &child);
    assert_exited(&child, 0);
    assert_contains(summary, "group " HOSTILE_NAME_SHOWN ": weight 7, ");
    assert_matches(summary, "CPU time .us. [0-9]{4,}[0-9.]*, throttled .us. [0-9]{4,}");
}

TEST(a_trace_has_turns_their_ends_wake_ups_and_hand_offs, .procs = 1, .also_movable = true)
{
    struct child child;
    const char *summary = trace_of(busy_scene, NULL, &child);
    assert_exited(&child, 0);
    assert_string_equal(child.err, "");
    assert_contains(summary, "dropped: 0\n");
    assert_contains(summary, "turn of main on P0, sleep: ");
    assert_contains(summary, "turn of main on P0, yield: 1\n");
    assert_contains(summary, "turn of main on P0, blocked in the kernel: ");
    assert_contains(summary, "turn of main on P0, ended: 1\n");
    assert_contains(summary, "turn of " HOSTILE_NAME_SHOWN " on P0, chan receive: ");
    assert_matches(summary, "^turn of spinner on P0, (preempted|.*slice)");
    assert_contains(summary, "wake of " HOSTILE_NAME_SHOWN " on P0: ");
    assert_contains(summary, "wake of main on ");
    assert_contains(summary, "hand-off of main on P0: ");
    /* The clock's rate: ten sleeps lie inside the trace, and the trace inside the run. */
    assert_in_range(number_after(summary, "lasts: "), 20000, child.elapsed_ns / CEDE_US);
}

static void two_spinners(void *unused)
{
    start_named("spinner", spin_for_ever, unused);
    start_named(NULL, spin_for_ever, unused);
    await_arrivals(2);
}

TEST(each_p_has_a_track_and_turns_that_never_ended_are_there, .procs = 2, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    struct child child;
    const char *summary = trace_of(two_spinners, NULL, &child);
    assert_matches(summary, "^turn of (spinner|task 2) on P0, still running: 1$");
    assert_matches(summary, "^turn of (spinner|task 2) on P1, still running: 1$");
}

static void die_by(void *signal)
{
    (void)sigaction(SIGQUIT, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    start_named("parked", park_for_ever, NULL);
    await_arrivals(1);
    (void)raise(*(int *)signal);
    park_for_ever(NULL);
}

TEST(a_trace_is_whole_after_sigquit_a_crash_or_a_deadlock, .procs = 1)
{
    test_needs_native(EXACT_THREAD_COUNT);
    int signals[] = {SIGQUIT, SIGSEGV, 0};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct child child;
        assert_contains(trace_of(die_by, &signals[i], &child), "turn of parked on P0");
        assert_died_by(&child, signals[i]);
    }
}

enum { YIELDS = 50000 };

static void yield_often(void *unused)
{
    (void)unused;
    for (int i = 0; i < YIELDS; i++) cede_yield();
}

static void yield_in_pair(void *unused)
{
    cede_wg pair = {0};
    for (int i = 0; i < 2; i++) start_task(&pair, yield_often, unused);
    join_tasks(&pair);
}

/* The trace goes to a pipe that is read only afterwards, so the runtime must drop events, and may not wait. */
static void outrun_the_writer(void *file)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    setenv("CEDE_TRACE", path_of(ends[1]), 1);
    run_named("starter", yield_in_pair, NULL);
    if (fork()) return;
    close(ends[1]);
    dup2(ends[0], STDIN_FILENO);
    dup2(*(int *)file, STDOUT_FILENO);
    execlp("cat", "cat", NULL);
    _exit(1);
}

TEST(dropped_events_are_counted, .procs = 1)
{
    int file = memfd_create("trace", 0);
    struct child child = play(outrun_the_writer, &file, NULL);
    assert_exited(&child, 0);
    char end[3];
    EVENTUALLY(pread(file, end, 3, lseek(file, 0, SEEK_CUR) - 3) == 3 && end[0] == '\n' && end[1] == ']');
    const char *summary = summary_of(path_of(file));
    double dropped = number_after(summary, "dropped: ");
    assert_true(dropped > 0);
    assert_in_range(dropped + number_after(summary, "written: "), 2 * YIELDS - 1000, 2 * YIELDS + 1000);
    assert_int_equal(number_after(child.err, "cede: CEDE_TRACE: "), dropped);
}

/* ---- Bad input ---- */

static void work_with_file_limit(void *limit)
{
    if (limit) assert_int_equal(setrlimit(RLIMIT_FSIZE, limit), 0);
    run_named("starter", yield_in_pair, NULL);
    cede_sleep(30 * CEDE_MS);
    run_named("starter", yield_in_pair, NULL);
}

static void expect_one_line(const char *path, struct rlimit *file_limit, const char *cause)
{
    struct child child = play_traced(work_with_file_limit, file_limit, path);
    assert_exited(&child, 0);
    assert_matches(child.err, "^cede: CEDE_TRACE: cannot write");
    assert_contains(child.err, path);
    assert_contains(child.err, cause);
    assert_int_equal(count_occurrences(child.err, "\n"), 1);
}

TEST(a_trace_that_cannot_be_written_gets_one_line, .procs = 1)
{
    expect_one_line("/no/such/folder/trace.json", NULL, "No such file or directory");
    expect_one_line("/", NULL, "Is a directory");
    expect_one_line("/dev/full", NULL, "No space left on device");
    expect_one_line(path_of(memfd_create("trace", 0)), &(struct rlimit){50000, 50000}, "File too large");
}

static void trace_without_stderr(void *unused)
{
    close(STDERR_FILENO);
    two_spinners(unused);
    cede_sleep(10 * CEDE_MS);
}

TEST(reports_do_not_land_in_the_trace_when_stderr_is_closed, .procs = 1, .env = "CEDE_DEBUG=schedtrace=1")
{
    struct child child;
    assert_contains(trace_of(trace_without_stderr, NULL, &child), "turn of spinner on P0");
    assert_exited(&child, 0);
}
