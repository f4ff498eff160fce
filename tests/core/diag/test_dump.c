/* The list of every task, by cede_dump and by SIGQUIT. */
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/calls.h"
#include "tests/sanitizers.h"
#include "tests/scenes.h"

/* A task that has arrived may not yet have come to rest, so this asks until it has. */
static char *dump_that_matches(const char *pattern)
{
    for (int64_t give_up_at = patient_deadline();; cede_sleep(CEDE_MS)) {
        char *dump = dump_now();
        if (matches(dump, pattern)) return dump;
        if (cede_now() > give_up_at) fail_msg("/%s/ is not in:\n%s", pattern, dump);
        free(dump);
    }
}

/* ---- Waiting ---- */

static cede_mutex mutex;
static cede_rwlock rwlock;
static cede_chan *empty, *full;
static int pipe_ends[2];

static NAMED void wait_as_named(void *unused)
{
    (void)unused;
    cede_mutex own = {0};
    cede_cond cond = {0};
    cede_mutex_lock(&own);
    switch (cede_task_name()[0]) {
    case 'm':
        cede_mutex_lock(&mutex);
        break;
    case 'w':
        cede_rwlock_wrlock(&rwlock);
        break;
    case 'z':
        cede_sleep(1000 * CEDE_SEC);
        break;
    case 'r':
        cede_chan_recv(empty, NULL, CEDE_FOREVER);
        break;
    case 's':
        cede_chan_send(full, NULL, CEDE_FOREVER);
        break;
    case 'e':
        cede_select(&(cede_case){.chan = empty, .op = CEDE_RECV}, 1, CEDE_FOREVER);
        break;
    case 'c':
        cede_cond_wait(&cond, &own, CEDE_FOREVER);
        break;
    default:
        cede_wait_fd(pipe_ends[0], POLLIN, CEDE_FOREVER);
    }
    abort();
}

static void expect_waiter(const char *name, const char *wait)
{
    char pattern[256];
    (void)snprintf(pattern, sizeof pattern, "^task [0-9]+ \"%s\": waiting %s\n(    .*\n)+" FRAME("wait_as_named") "\n",
                   name, wait);
    start_named(name, wait_as_named, NULL);
    dump_that_matches(pattern);
}

#define FOR_A_TIME " for [0-9]+ m?s"

static const char *on_object(const char *reason, const void *object)
{
    static char text[96];
    (void)snprintf(text, sizeof text, "\\(%s\\) on %p" FOR_A_TIME, reason, object);
    return text;
}

TEST(a_dump_says_what_each_task_waits_for, .also_movable = true)
{
    empty = cede_chan_new(0, 0);
    full = cede_chan_new(0, 0);
    cede_mutex_lock(&mutex);
    cede_rwlock_rdlock(&rwlock);
    assert_int_equal(pipe(pipe_ends), 0);
    pipe_ends[0] = dup2(pipe_ends[0], 77);
    expect_waiter("mutex", on_object("mutex", &mutex));
    expect_waiter("writer", on_object("rwlock", &rwlock));
    expect_waiter("receiver", on_object("chan receive", empty));
    expect_waiter("sender", on_object("chan send", full));
    expect_waiter("zzz", "\\(sleep\\)" FOR_A_TIME ", deadline in 9[0-9][0-9] s");
    expect_waiter("either", "\\(select\\)" FOR_A_TIME);
    expect_waiter("cond", "\\(cond\\) on 0x[0-9a-f]+" FOR_A_TIME);
    expect_waiter("fd", "\\(fd\\) on fd 77" FOR_A_TIME);
    assert_contains(dump_now(), "cede: 8 tasks in all\n");
}

TEST(a_dump_says_for_how_long, .procs = 1)
{
    start_named("early", park_for_ever, NULL);
    dump_that_matches("waiting");
    cede_sleep(200 * CEDE_MS);
    assert_true(number_after(entry_of(dump_now(), "\"early\""), " for ") >= 200);
}

static NAMED void park_locked(void *unused)
{
    cede_lock_thread();
    park_for_ever(unused);
    KEEP_FRAME();
}

TEST(a_task_that_waits_on_its_own_thread_has_a_backtrace)
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    start_named("locked", park_locked, NULL);
    dump_that_matches("\"locked\": waiting \\(wait group\\).*, on thread [0-9]+\n" ANY_LINES FRAME("park_for_ever")
                          FRAME("park_locked") "\n");
}

static NAMED void receive_for_ever(void *channel)
{
    cede_chan_recv(channel, NULL, CEDE_FOREVER);
    KEEP_FRAME();
}

TEST(a_packed_task_has_a_backtrace, .procs = 1)
{
    test_not_under(ASAN | TSAN, "packing, which a sanitizer turns off");
    assert_int_equal(cede_go_with(receive_for_ever, cede_chan_new(0, 0), &(cede_opts){.packable = true}), 0);
    dump_that_matches("waiting");
    EVENTUALLY(read_stats().stacks == 0);
    assert_matches(dump_now(), "waiting \\(chan receive\\).*\n" ANY_LINES FRAME("receive_for_ever"));
}

static NAMED void wait_by_tail_call(void *unused)
{
    (void)unused;
    cede_sleep(CEDE_FOREVER);
}

TEST(a_function_that_left_no_frame_is_still_named, .procs = 1)
{
    start_named("tail", wait_by_tail_call, NULL);
    dump_that_matches("\"tail\": waiting" ANY_LINES "    .*wait_by_tail_call");
}

static NAMED void park_in_once(void *unused)
{
    cede_once once = {0};
    cede_once_do(&once, wait_as_named, unused);
}

TEST(frames_that_cede_called_are_kept, .procs = 1)
{
    cede_mutex_lock(&mutex);
    start_named("mutex", park_in_once, NULL);
    dump_that_matches("waiting \\(mutex\\)" ANY_LINES FRAME("wait_as_named") ANY_LINES FRAME("park_in_once"));
}

/* ---- Running, and wanting to ---- */

static NAMED void dump_from_task(void *result)
{
    *(char **)result = dump_now();
    KEEP_FRAME();
}

static void dump_before_others_run(void *result)
{
    cede_preempt_off();
    start_named("new", park_for_ever, NULL);
    dump_from_task(result);
    cede_preempt_on();
}

/* With one thread, nothing else can run while the dump is made. */
TEST(a_dump_shows_its_caller_and_tasks_not_yet_started, .procs = 1, .env = "CEDE_MAXTHREADS=1")
{
    char *dump;
    run_named("caller", dump_before_others_run, &dump);
    assert_matches(dump, "\"caller\": running.*\n" FRAME("cede_dump") FRAME("dump_now") FRAME("dump_from_task"));
    assert_matches(dump, "\"new\": not started\n" FRAME("its function is park_for_ever"));
}

TEST(the_smallest_stack_has_room_for_a_dump, .procs = 1)
{
    char *dump;
    cede_wg task = {0};
    assert_int_equal(cede_wg_go_with(&task, dump_from_task, &dump, &(cede_opts){.stack_size = 1}), 0);
    join_tasks(&task);
    assert_matches(dump, FRAME("dump_from_task"));
}

#define SPINNING FRAME("spin_for_ever") FRAME("spin_below") "\n"

static void expect_running_spinner(void)
{
    start_named("spinner", spin_below, NULL);
    await_arrivals(1);
    dump_that_matches("\"spinner\": running.*, on thread [0-9]+\n" SPINNING);
}

TEST(a_running_task_has_a_backtrace, .also_movable = true)
{
    expect_running_spinner();
}

TEST(a_running_task_has_a_backtrace_without_preemption, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    expect_running_spinner();
    start_named("starved", park_for_ever, NULL);
    for (int i = 0; i < 5; i++) {
        const char *dump = dump_now();
        /* An emulator's own locks can block the spinner's thread, which then rightly gives up the P. */
        bool was_handed_off = test_emulator() && read_stats().handoffs;
        assert_contains(dump, was_handed_off ? "\"starved\": " : "\"starved\": not started");
    }
    assert_int_equal(read_stats().preemptions, 0);
}

TEST(a_preempted_task_has_a_backtrace, .procs = 1, .also_movable = true)
{
    for (int i = 0; i < 2; i++) start_named("spinner", spin_below, NULL);
    await_arrivals(2);
    dump_that_matches(test_movable ? "\"spinner\": preempted" FOR_A_TIME "\n" SPINNING
                                   : "\"spinner\": preempted" FOR_A_TIME ", on thread [0-9]+\n" SPINNING);
}

TEST(tasks_preempted_in_one_loop_are_folded, .procs = 1, .also_movable = true)
{
    for (int i = 0; i < 8; i++) start_named("spinner", spin_below, NULL);
    await_arrivals(8);
    dump_that_matches("^[78] tasks with one backtrace:\ntask [0-9]+ \"spinner\": preempted");
}

TEST(a_task_that_yielded_is_runnable, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    start_named("polite", yield_for_ever, NULL);
    await_arrivals(1); /* the next task may go first, and nothing would take the P from it */
    start_named("rude", spin_for_ever, NULL);
    dump_that_matches("\"polite\": runnable\n" ANY_LINES FRAME("yield_for_ever"));
}

/* ---- Blocked ---- */

static atomic_bool poll_returned;

/* Unlike read, poll is never restarted after a signal. */
static NAMED void poll_without_frame_pointer(void *unused)
{
    (void)unused;
    assert_int_equal(poll(&(struct pollfd){pipe_ends[0], POLLIN, 0}, 1, -1), 1);
    poll_returned = true;
}

/* alloca forces a frame pointer, and an unwinder cannot leave such a frame without it. */
static NAMED void poll_with_frame_pointer(void *size)
{
    poll_without_frame_pointer(alloca((size_t)size));
    KEEP_FRAME();
}

static NAMED void poll_deeper(void *size)
{
    poll_with_frame_pointer(size);
    KEEP_FRAME();
}

static void expect_blocked(cede_fn *fn, const char *pattern)
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    assert_int_equal(pipe(pipe_ends), 0);
    start_named("raw", fn, (void *)300);
    dump_that_matches(pattern);
    for (int i = 0; i < 10; i++) assert_matches(dump_now(), pattern);
    assert_int_equal(write(pipe_ends[1], "", 1), 1);
    EVENTUALLY(poll_returned);
}

#define IN_POLL                                                                                                        \
    "\"raw\": blocked in the kernel.*, on thread [0-9]+\n(    .*(libc|libasan).*\n)+" FRAME(                           \
        "poll_without_frame_pointer")

TEST(a_blocked_call_has_a_backtrace_and_is_not_interrupted)
{
    expect_blocked(poll_without_frame_pointer, IN_POLL "\n");
}

TEST(a_blocked_call_has_a_backtrace_through_frame_pointers)
{
    expect_blocked(poll_deeper, IN_POLL FRAME("poll_with_frame_pointer") FRAME("poll_deeper") "\n");
}

/* It leaves frames that are over, both below the live ones and within them. */
static NAMED void nest_and_return(int depth)
{
    (void)snprintf(alloca(200 + (size_t)depth), 200, "%d", depth);
    if (depth) nest_and_return(depth - 1);
    KEEP_FRAME();
}

static NAMED void poll_after_other_calls(void *size)
{
    nest_and_return(20);
    poll_deeper(size);
    KEEP_FRAME();
}

static NAMED void read_a_line_after_other_calls(void *stream)
{
    nest_and_return(20);
    (void)!fgets((char[8]){0}, 8, stream);
    KEEP_FRAME();
}

static void drop_root_for_a_dump(void)
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    if (!CPU_PUSHES_RETURN_ADDRESS) test_skip("a CPU whose calls push their return address");
    drop_root_after_start();
    /* That user may not be able to read the program, and so the names. */
    if (access(test_built("tests/cede-tests"), R_OK) != 0) test_skip("a build folder that any user can read");
}

TEST(a_blocked_call_has_a_backtrace_after_root_has_been_dropped)
{
    drop_root_for_a_dump();
    expect_blocked(poll_after_other_calls, IN_POLL FRAME("poll_with_frame_pointer") FRAME("poll_deeper")
                                               FRAME("poll_after_other_calls") "    inferred from the stack");
}

/* stdio reaches read through a pointer. */
TEST(a_blocked_stream_has_a_backtrace_after_root_has_been_dropped, .procs = 1)
{
    drop_root_for_a_dump();
    assert_int_equal(pipe(pipe_ends), 0);
    start_named("raw", read_a_line_after_other_calls, fdopen(pipe_ends[0], "r"));
    dump_that_matches(
        "on thread [0-9]+\n    .*(libc|libasan).*\n" FRAME("read_a_line_after_other_calls") "    inferred");
    _exit(0); /* exit would wait for the stream's lock */
}

static atomic_int naps;

static void compute_and_nap(void *unused)
{
    (void)unused;
    for (;; naps++) {
        compute_for(100 * CEDE_US);
        assert_int_equal(nanosleep(&(struct timespec){.tv_nsec = 50 * CEDE_US}, NULL), 0);
    }
}

TEST(dumps_interrupt_no_sleep_that_is_about_to_begin, .procs = 2)
{
    start_named("napper", compute_and_nap, NULL);
    for (int i = 0; i < 50 || naps < 500; i++) assert_contains(dump_now(), "\"napper\"");
}

/* ---- Many tasks ---- */

/* These two have stacks of one depth, which differ in one return address. */
static NAMED void park_left(void *unused)
{
    park_for_ever(unused);
    KEEP_FRAME();
}

static NAMED void park_right(void *unused)
{
    park_for_ever(unused);
    KEEP_FRAME();
}

static NAMED void park_on_a_side(void *right)
{
    (right ? park_right : park_left)(NULL);
    KEEP_FRAME();
}

TEST(a_hundred_thousand_tasks_fold_into_a_few_lines, .procs = 2)
{
    test_needs_native("the speed for a hundred thousand stacks");
    for (uintptr_t i = 0; i < 100000; i++)
        assert_int_equal(cede_go(park_on_a_side, (void *)(uintptr_t)(i % 4 == 0)), 0);
    await_arrivals(100000);
    char *dump = dump_that_matches("^(75000|25000) tasks" ANY_LINES "(75000|25000) tasks");
    assert_matches(entry_of(dump, "75000 tasks"),
                   "^and 74995 more; ids from [0-9]+ to [0-9]+" ANY_LINES FRAME("park_left"));
    assert_matches(entry_of(dump, "25000 tasks"), FRAME("park_right") FRAME("park_on_a_side"));
    assert_contains(dump, "cede: 100000 tasks in all\n");
    assert_in_range(count_occurrences(dump, "\n"), 20, 50);
}

static NAMED void wait_until(void *deadline)
{
    static cede_wg never = {0};
    cede_wg_add(&never, 1);
    assert_int_equal(cede_wg_wait(&never, *(int64_t *)deadline), 0);
}

TEST(tasks_in_one_call_fold_whatever_path_they_took_inside_it)
{
    static int64_t deadlines[] = {CEDE_FOREVER, CEDE_FOREVER - 1};
    for (int i = 0; i < 8; i++)
        assert_int_equal(cede_go_with(wait_until, &deadlines[i % 2], &(cede_opts){.packable = i < 4}), 0);
    assert_contains(dump_that_matches("^8 tasks with one backtrace:\ntask [0-9]+: waiting"), "and 3 more");
}

static atomic_long churned;

static void live_briefly(void *unused)
{
    (void)unused;
    if (churned++ % 2) cede_yield();
}

static void churn(void *unused)
{
    for (;;) {
        cede_wg batch = {0};
        for (size_t i = 0; i < 100; i++) {
            cede_opts opts = {.name = i % 10 ? NULL : "brief", .stack_size = i % 7 ? 0 : 200 << 10};
            assert_int_equal(cede_wg_go_with(&batch, live_briefly, unused, &opts), 0);
        }
        join_tasks(&batch);
    }
}

static void dump_amid_churn(void *unused)
{
    (void)unused;
    for (int i = 0; i < 15; i++) {
        for (long before = churned; churned < before + 500;) cede_sleep(100 * CEDE_US);
        char *dump = dump_now();
        assert_matches(dump, "\"steady\": waiting.*\n" ANY_LINES FRAME("park_for_ever") ANY_LINES
                       "cede: [0-9]+ tasks in all");
        /* A name that had been freed, or was another task's, would show as something else. */
        assert_int_equal(count_occurrences(dump, "\": "), count_occurrences(dump, "\"brief\": ") + 1);
        free(dump);
    }
}

TEST(dumps_are_whole_while_tasks_start_and_end)
{
    test_needs_native("the speed for thirty dumps of hundreds of changing stacks");
    start_named("steady", park_for_ever, NULL);
    dump_that_matches("waiting");
    for (int i = 0; i < 2; i++) start_named(NULL, churn, NULL);
    struct crowd dumpers = {.kind = CROWD_MIXED};
    for (int i = 0; i < 2; i++) crowd_start(&dumpers, dump_amid_churn, NULL);
    crowd_join(&dumpers);
}

/* ---- Bad input ---- */

TEST(a_name_stays_text, .procs = 1)
{
    char long_name[1000];
    (void)snprintf(long_name, sizeof long_name, "%0999d", 0);
    start_named(HOSTILE_NAME, park_for_ever, NULL);
    start_named(long_name, park_for_ever, NULL);
    char *dump = dump_now();
    assert_contains(dump, "\"" HOSTILE_NAME_SHOWN "\": ");
    assert_matches(dump, "\"0{63}\": ");
}

TEST(a_dump_that_cannot_be_written_says_why, .procs = 1)
{
    assert_string_equal(dump_now(), "cede: every task\n"); /* before there is a runtime */
    start_named("parked", park_for_ever, NULL);
    assert_int_equal(pipe(pipe_ends), 0);
    close(pipe_ends[0]);
    int full_disk = open("/dev/full", O_WRONLY);
    errno = EDOM;
    assert_int_equal(cede_dump(-1), -EBADF);
    assert_int_equal(cede_dump(full_disk), -ENOSPC);
    assert_int_equal(cede_dump(pipe_ends[1]), -EPIPE);
    assert_int_equal(errno, EDOM);
}

static void dump_to_pipe(void *unused)
{
    (void)unused;
    arrive();
    assert_int_equal(cede_dump(pipe_ends[1]), 0);
}

TEST(tasks_start_and_end_while_a_dump_waits_for_its_reader, .procs = 1)
{
    assert_int_equal(pipe(pipe_ends), 0);
    size_t size = (size_t)fcntl(pipe_ends[1], F_GETPIPE_SZ);
    char *text = calloc(size, 1);
    assert_int_equal(write(pipe_ends[1], text, size), size);
    cede_wg dumper = {0};
    start_task(&dumper, dump_to_pipe, NULL);
    await_arrivals(1);
    for (int i = 0; i < 20; i++) {
        cede_sleep(CEDE_MS);
        run_named("brief", return_at_once, NULL);
    }
    assert_int_equal(cede_wg_wait(&dumper, CEDE_NOWAIT), -ETIMEDOUT);

    assert_int_equal(read(pipe_ends[0], text, size), size);
    join_tasks(&dumper);
    assert_true(read(pipe_ends[0], text, size - 1) > 0);
    assert_matches(text, "^cede: every task\n" ANY_LINES "cede: [0-9]+ tasks? in all$");
    free(text);
}

/* ---- SIGQUIT ---- */

static void quit_amid_every_state(void *unused)
{
    (void)signal(SIGQUIT, SIG_DFL); /* a shell ignores it for a job in the background */
    assert_int_equal(pipe(pipe_ends), 0);
    start_named("raw", poll_without_frame_pointer, unused);
    start_named("parked", park_for_ever, unused);
    dump_that_matches("\"raw\": blocked");
    dump_that_matches("\"parked\": waiting");
    start_named("spinner", spin_below, unused);
    await_arrivals(2);
    kill(getpid(), SIGQUIT);
    cede_sleep(CEDE_FOREVER);
}

TEST(sigquit_lists_every_task_and_ends_the_program)
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    const char *settings[] = {NULL, "CEDE_DEBUG=asyncpreemptoff=1"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct child child = play(quit_amid_every_state, NULL, settings[i]);
        assert_died_by(&child, SIGQUIT);
        assert_matches(child.err, "^cede: SIGQUIT" ANY_LINES "cede: 3 tasks in all$");
        assert_matches(child.err, IN_POLL);
        assert_matches(entry_of(child.err, "\"parked\": waiting"), FRAME("park_for_ever"));
        assert_matches(child.err, "\"spinner\": running.*\n" SPINNING);
    }
}

static NAMED void quit_here(void *unused)
{
    (void)unused;
    (void)raise(SIGQUIT);
    KEEP_FRAME();
}

static void quit_in_task(void *unused)
{
    (void)signal(SIGQUIT, SIG_DFL);
    run_named("quitter", quit_here, unused);
}

TEST(sigquit_shows_the_task_that_it_lands_on, .procs = 1)
{
    struct child child = play(quit_in_task, NULL, NULL);
    assert_died_by(&child, SIGQUIT);
    assert_matches(entry_of(child.err, "\"quitter\": running"), FRAME("quit_here"));
}

static volatile sig_atomic_t quits;

static void count_quit(int signal)
{
    (void)signal;
    quits++;
}

static void expect_quiet_quit(int handled)
{
    run_named("quitter", quit_here, NULL);
    assert_int_equal(quits, handled);
    assert_lacks(text_of(STDERR_FILENO), "cede:");
}

TEST(an_earlier_sigquit_handler_wins, .procs = 1)
{
    (void)signal(SIGQUIT, count_quit);
    expect_quiet_quit(1);
}

TEST(a_later_sigquit_handler_wins, .procs = 1)
{
    (void)signal(SIGQUIT, SIG_DFL);
    run_named("first", return_at_once, NULL);
    (void)signal(SIGQUIT, count_quit);
    expect_quiet_quit(1);
}

TEST(an_ignored_sigquit_stays_ignored, .procs = 1)
{
    (void)signal(SIGQUIT, SIG_IGN);
    expect_quiet_quit(0);
}
