/* CEDE_PROFILE. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/scenes.h"
#include "tests/tenants.h"

#define SAMPLES(count) (10 * CEDE_MS * (count))

static int profile_fd;

static struct child play_into(const char *path, void (*scene)(void *), void *arg)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    assert_int_equal(setenv("CEDE_PROFILE", path, 1), 0);
    return play(scene, arg, NULL);
}

static struct child play_profiled(void (*scene)(void *), void *arg)
{
    char path[32];
    profile_fd = memfd_create("profile", 0);
    assert_true(dprintf(profile_fd, "left from an earlier run\n") > 0);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", profile_fd);
    return play_into(path, scene, arg);
}

static char *profile_of(void (*scene)(void *), void *arg)
{
    struct child child = play_profiled(scene, arg);
    assert_exited(&child, 0);
    assert_lacks(child.err, "cede: ");
    return text_of(profile_fd);
}

/* Adds up the lines that match, and checks the form of all. */
static long samples_in(const char *profile, const char *pattern)
{
    long total = 0;
    char *copy = strdup(profile), *rest = copy;
    for (char *line; *(line = strsep(&rest, "\n"));) {
        assert_non_null(rest);
        assert_matches(line, "^[^ #;][^;]*(;[^;]+)* [1-9][0-9]*$");
        if (matches(line, pattern)) total += strtol(strrchr(line, ' '), NULL, 10);
    }
    free(copy);
    return total;
}

/* Linux's id for the calling thread's CPU clock that counts the kernel ticks which found it running. */
#define CLOCK_THREAD_TICKS (-4)

/* A CPU timer fires only on such a tick. On a busy CPU a thread can get its share between ticks, and meet none. */
static NAMED void compute_through_ticks(int64_t cpu_time)
{
    for (int64_t before = clock_ns(CLOCK_THREAD_TICKS), after; cpu_time > 0; before = after) {
        for (volatile int i = 0; i < 100000; i++) continue;
        after = clock_ns(CLOCK_THREAD_TICKS);
        if (after > before && after - before <= SAMPLES(1)) cpu_time -= after - before; /* or the task has moved */
    }
}

static NAMED void inner(int64_t cpu_time)
{
    compute_through_ticks(cpu_time);
    KEEP_FRAME();
}

/* The array's size is not known when this is compiled, so only the frame pointer leads past it. */
static NAMED int outer(void *cpu_time)
{
    volatile char room[1000 + (uintptr_t)cpu_time % 7];
    room[0] = 0;
    inner((intptr_t)cpu_time);
    return room[0];
}

static NAMED void outer_task(void *cpu_time)
{
    outer(cpu_time);
    KEEP_FRAME();
}

static void start_outer(cede_group *group, const char *name, int64_t cpu_time)
{
    cede_opts opts = {.name = name, .movable = test_movable};
    assert_int_equal(cede_group_go_with(group, outer, (void *)cpu_time, &opts, CEDE_FOREVER), 0);
}

static void finish_group(cede_group *group)
{
    assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
    printf("used %ld;", cede_group_cpu_time(group) / SAMPLES(1));
    cede_group_free(group);
}

static void two_tenants(void *unused)
{
    (void)unused;
    cede_group *big = NEW_GROUP(.name = "big"), *small = NEW_GROUP(.name = "small");
    cede_group *unnamed = NEW_GROUP(.parent = big), *nested = NEW_GROUP(.parent = unnamed, .name = "request 7");
    start_outer(nested, "parser", SAMPLES(45));
    start_outer(small, NULL, SAMPLES(15));
    finish_group(nested);
    finish_group(small);
    cede_group_free(unnamed);
    cede_group_free(big);
}

TEST(a_profile_has_stacks_under_groups_and_tasks_in_proportion, .also_movable = true)
{
    struct child child = play_profiled(two_tenants, NULL);
    assert_exited(&child, 0);
    char *profile = text_of(profile_fd);
    long big = (long)number_after(child.out, "used "), small = (long)number_after(child.out, ";used ");
    assert_in_range(samples_in(profile, "^big;request 7;parser;"), big / 2, big * 3 / 2);
    assert_in_range(samples_in(profile, "^small;\\[unnamed\\];"), small / 3, small * 2);
    assert_true(samples_in(profile, "^big;request 7;parser;outer;inner;compute_through_ticks[; ]") >= big / 3);
}

static void named_by_a_stranger(void *unused)
{
    (void)unused;
    cede_group *group = NEW_GROUP(.name = "# a;b 1\n");
    start_outer(group, " " HOSTILE_NAME ";", SAMPLES(10));
    finish_group(group);
}

TEST(a_name_stays_one_frame_of_a_profile, .procs = 1)
{
    char *profile = profile_of(named_by_a_stranger, NULL);
    assert_contains(profile, "\\x23 a\\x3bb 1\\x0a;\\x20" HOSTILE_NAME_SHOWN "\\x3b;outer;inner;");
    assert_true(samples_in(profile, ";outer;inner;") > 0);
}

static NAMED void recurse(void *depth)
{
    if (depth)
        recurse((char *)depth - 1);
    else
        inner(SAMPLES(10));
    KEEP_FRAME();
}

static NAMED void with_a_huge_frame(void *unused)
{
    char room[2 << 20];
    inner(SAMPLES(10));
    __asm__ volatile("" : : "r"(room), "r"(unused) : "memory"); /* or clang would shrink the array */
}

static void too_deep(void *unused)
{
    run_named("deep", recurse, (void *)1000);
    assert_int_equal(cede_run(with_a_huge_frame, unused), 0);
}

TEST(a_stack_that_is_too_deep_keeps_its_innermost_frames, .procs = 1)
{
    char *profile = profile_of(too_deep, NULL);
    assert_true(samples_in(profile, "^deep;\\[truncated\\];(recurse;){100,}inner;") > 0);
    assert_true(samples_in(profile, "^\\[unnamed\\];\\[truncated\\];with_a_huge_frame;inner;") > 0);
}

/* Its CPU time goes on the way into sleeps that a signal would end, with or without SA_RESTART. */
static void sleep_often(void *unused)
{
    (void)unused;
    for (int64_t until = cede_task_cpu_time() + SAMPLES(30); cede_task_cpu_time() < until;) {
        struct pollfd none[500];
        for (size_t i = 0; i < COUNT_OF(none); i++) none[i] = (struct pollfd){.fd = profile_fd};
        assert_int_equal(ppoll(none, COUNT_OF(none), &(struct timespec){.tv_nsec = 1}, NULL), 0);
    }
}

static void sleeper_scene(void *unused)
{
    run_named("sleeper", sleep_often, unused);
}

TEST(profiling_interrupts_no_system_call, .procs = 1)
{
    test_needs_native("a CPU timer's signal that waits for the end of a system call");
    assert_true(samples_in(profile_of(sleeper_scene, NULL), "^sleeper;") >= 5);
}

static void compute_briefly(void *name)
{
    run_named(name, outer_task, (void *)SAMPLES(10));
}

TEST(a_profile_needs_no_preemption, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    assert_true(samples_in(profile_of(compute_briefly, "alone"), "^alone;outer_task;outer;inner;") > 0);
}

static void end_by_a_signal(void *unused)
{
    start_named("spinner", spin_for_ever, unused);
    EVENTUALLY(strstr(text_of(profile_fd), "spinner;"));
    (void)raise(SIGKILL);
}

TEST(a_profile_is_written_while_the_program_runs, .procs = 1)
{
    struct child child = play_profiled(end_by_a_signal, NULL);
    assert_died_by(&child, SIGKILL);
    assert_false(child.timed_out);
    assert_true(samples_in(text_of(profile_fd), "^spinner;spin_for_ever ") > 0);
}

static void fork_and_exit(void *unused)
{
    (void)unused;
    compute_briefly("parent");
    cede_sleep(200 * CEDE_MS); /* so that the child inherits samples that have been counted but not written */
    pid_t child = fork();
    if (!child) exit(0);
    assert_int_equal(waitpid(child, NULL, 0), child);
    printf("used %ld", process_cpu_ns() / SAMPLES(1));
}

TEST(the_child_of_a_fork_adds_nothing_to_a_profile, .procs = 1)
{
    test_not_under(ASAN, "a child of a fork that can check for leaks");
    struct child child = play_profiled(fork_and_exit, NULL);
    assert_exited(&child, 0);
    assert_in_range(samples_in(text_of(profile_fd), "^parent;"), 1, number_after(child.out, "used ") + 2);
}

static void run_another_program(void *unused)
{
    (void)unused;
    int go[2];
    assert_int_equal(pipe(go), 0);
    pid_t other = fork(); /* before cede starts, so it has a runtime of its own */
    if (!other) {
        assert_int_equal(read(go[0], &(char){0}, 1), 1);
        compute_briefly("second");
        exit(0);
    }
    compute_briefly("first");
    EVENTUALLY(strstr(text_of(profile_fd), "first;"));
    assert_int_equal(write(go[1], "", 1), 1);
    assert_int_equal(waitpid(other, NULL, 0), other);
}

TEST(processes_that_run_at_once_share_a_profile, .procs = 1)
{
    char *profile = profile_of(run_another_program, NULL);
    assert_true(samples_in(profile, "^first;") > 0 && samples_in(profile, "^second;") > 0);
}

TEST(a_profile_that_cannot_be_written_is_reported_once, .procs = 1)
{
    static const char *const cases[][2] = {
        {"/no/such/folder", "No such file or directory"}, {"/", "Is a directory"}, {"/dev/full", "No space left"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char expected[128];
        (void)snprintf(expected, sizeof expected, "cede: CEDE_PROFILE: cannot write \"%s\" (%s", cases[i][0],
                       cases[i][1]);
        struct child child = play_into(cases[i][0], compute_briefly, "task");
        assert_exited(&child, 0);
        assert_contains(child.err, expected);
        assert_int_equal(count_occurrences(child.err, "cede: "), 1);
    }
}
