/* Child processes, exit, and a process that is stopped. */
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/storm.h"

static void expect_clean_exit(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* ---- What a child inherits ---- */

typedef void launcher(char *const argv[]);

static void launch_by_system(char *const argv[])
{
    char command[256] = "exec";
    for (; *argv; argv++) {
        size_t length = strlen(command);
        (void)snprintf(command + length, sizeof command - length, " '%s'", *argv);
    }
    assert_int_equal(system(command), 0);
}

static void launch_by_posix_spawn(char *const argv[])
{
    pid_t child;
    assert_int_equal(posix_spawnp(&child, argv[0], NULL, NULL, argv, environ), 0);
    expect_clean_exit(child);
}

static void launch_by_fork(char *const argv[])
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) _exit(execvp(argv[0], argv));
    expect_clean_exit(child);
}

struct inheritance {
    launcher *launch;
    char text[1024];
};

/* Has children print their own signal state, timer slack and descriptors. */
static void describe_children(struct inheritance *out)
{
    int capture = memfd_create("children", MFD_CLOEXEC);
    assert_int_equal(dup2(capture, STDOUT_FILENO), STDOUT_FILENO);
    out->launch((char *[]){"grep", "-hE", "^(SigPnd|ShdPnd|SigBlk|SigIgn|[0-9]+$)", "/proc/self/status",
                           "/proc/self/timerslack_ns", NULL});
    out->launch((char *[]){"ls", "/proc/self/fd", NULL});
    memset(out->text, 0, sizeof out->text);
    assert_true(pread(capture, out->text, sizeof out->text - 1, 0) > 0);
    close(capture);
}

static void compare_children(void *arg)
{
    const struct inheritance *without_cede = arg;
    struct inheritance from_task = {.launch = without_cede->launch};
    for (int i = 0; i < 3; i++) {
        compute_for(5 * CEDE_MS);
        describe_children(&from_task);
        assert_string_equal(from_task.text, without_cede->text);
    }
}

TEST(children_inherit_nothing_of_cede_s, .also_movable = true, .env = SHORT_SLICE)
{
    struct inheritance ways[] = {
        {.launch = launch_by_system}, {.launch = launch_by_posix_spawn}, {.launch = launch_by_fork}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) describe_children(&ways[i]);
    struct spinners *spinners = spinners_start(3);
    for (size_t i = 0; i < COUNT_OF(ways); i++) assert_int_equal(cede_run(compare_children, &ways[i]), 0);
    await_trampoline_entries(1);
    spinners_stop(spinners);
}

/* ---- cede in the child of a fork ---- */

static void compute_briefly(void *unused)
{
    (void)unused;
    compute_for(20 * CEDE_MS);
}

static void call_go(void *unused)
{
    cede_go(compute_briefly, unused);
}

static void call_run(void *unused)
{
    cede_run(compute_briefly, unused);
}

static void call_sleep(void *unused)
{
    (void)unused;
    cede_sleep(CEDE_MS);
}

static void call_yield(void *unused)
{
    (void)unused;
    cede_yield();
}

static void expect_refusal_in_child(cede_fn *call)
{
    struct child child = child_call(call, NULL, (struct child_options){0});
    assert_int_equal(child.signal, SIGABRT);
    assert_contains(child.err, "cede: ");
    assert_contains(child.err, "fork");
}

TEST(the_child_of_a_plain_thread_cannot_start_tasks, .env = SHORT_SLICE)
{
    struct spinners *spinners = spinners_start(3);
    expect_refusal_in_child(call_go);
    expect_refusal_in_child(call_run);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

TEST(the_child_of_a_task_can_compute_but_not_use_the_runtime, .in_task = true, .env = SHORT_SLICE)
{
    struct spinners *spinners = spinners_start(3);
    struct child child = child_call(compute_briefly, NULL, (struct child_options){0});
    assert_exited(&child, 0);
    expect_refusal_in_child(call_go);
    expect_refusal_in_child(call_sleep);
    expect_refusal_in_child(call_yield);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

static void be_preempted(void *unused)
{
    (void)unused;
    storm_until(hold_cpu_state, often_preempted);
}

TEST(a_fork_before_first_use_just_works, .procs = 2, .env = SHORT_SLICE)
{
    struct child child = child_call(be_preempted, NULL, (struct child_options){0});
    assert_exited(&child, 0);
    be_preempted(NULL);
}

/* ---- exit ---- */

enum { EXIT_CODE = 42 };

static FILE *busy_stream;

static void print_for_ever(void *unused)
{
    (void)unused;
    for (unsigned long line = 0;; line++) (void)fprintf(busy_stream, "line %lu\n", line);
}

/* It needs the stream's lock, which a queued thread may hold, and then the runtime itself. */
static void exit_handler(void)
{
    (void)fputs("last line\n", busy_stream);
    assert_int_equal(cede_run(call_yield, NULL), 0);
    (void)puts("the handler ran");
}

static void exit_beside_busy_tasks(void *unused)
{
    busy_stream = fopen("/dev/null", "we");
    assert_non_null(busy_stream);
    assert_int_equal(atexit(exit_handler), 0);
    static cede_wg printers;
    for (int i = 0; i < 3; i++) start_task(&printers, print_for_ever, unused);
    spinners_start(2);
    await_trampoline_entries(20);
    exit(EXIT_CODE);
}

static void exit_from_task(void *unused)
{
    cede_run(exit_beside_busy_tasks, unused);
}

static void expect_orderly_exit(cede_fn *program)
{
    struct child child = child_call(program, NULL, (struct child_options){0});
    assert_exited(&child, EXIT_CODE);
    assert_string_equal(child.out, "the handler ran\n");
    assert_string_equal(child.err, "");
}

TEST(the_main_thread_exits_while_tasks_spin_and_print, .also_movable = true, .env = SHORT_SLICE)
{
    expect_orderly_exit(exit_beside_busy_tasks);
}

TEST(a_task_exits_while_others_spin_and_print, .also_movable = true, .env = SHORT_SLICE)
{
    expect_orderly_exit(exit_from_task);
}

/* ---- Signals after the main thread's end ---- */

static pthread_t main_thread;

static void sleep_for_ever(void *unused)
{
    (void)unused;
    cede_sleep_until(CEDE_FOREVER);
}

/* It blocks every signal, so only a thread of cede's can take one. */
static void *signal_after_main(void *signal)
{
    sigset_t all;
    sigfillset(&all);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &all, NULL), 0);
    assert_int_equal(pthread_join(main_thread, NULL), 0);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    raw_sleep(50 * CEDE_MS);
    assert_int_equal(kill(getpid(), SIGUSR1), 0);
    assert_int_equal(kill(getpid(), (int)(intptr_t)signal), 0);
    return NULL;
}

/* SIGUSR1 must stay blocked, or it would be the one to end the process. */
static void end_main_thread(void *signal)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    assert_int_equal(pthread_sigmask(SIG_SETMASK, &blocked, NULL), 0);
    main_thread = pthread_self();
    assert_int_equal(pthread_create(&(pthread_t){0}, NULL, signal_after_main, signal), 0);
    pthread_exit(NULL);
}

static void end_main_thread_beside_an_idle_task(void *signal)
{
    assert_int_equal(cede_go(sleep_for_ever, NULL), 0);
    end_main_thread(signal);
}

static struct child signal_without_main(cede_fn *program, int number, sighandler_t action)
{
    test_needs_native("signals that go to the threads as the kernel would send them");
    (void)signal(number, action);
    return child_call(program, (void *)(intptr_t)number, (struct child_options){0});
}

TEST(sigterm_ends_idle_tasks_after_main_has_called_pthread_exit)
{
    struct child child = signal_without_main(end_main_thread_beside_an_idle_task, SIGTERM, SIG_DFL);
    assert_died_by(&child, SIGTERM);
}

TEST(sigint_ends_a_process_that_first_used_cede_after_main_had_ended)
{
    struct child child = signal_without_main(end_main_thread, SIGINT, SIG_DFL);
    assert_died_by(&child, SIGINT);
}

TEST(a_handler_runs_after_main_has_called_pthread_exit)
{
    struct child child = signal_without_main(end_main_thread_beside_an_idle_task, SIGINT, _exit);
    assert_exited(&child, SIGINT);
}

TEST(a_process_that_never_used_cede_ends_with_its_last_thread, .procs = 1)
{
    struct child child = child_call(pthread_exit, NULL, (struct child_options){0});
    assert_exited(&child, 0);
}

/* ---- Children that die with their parent ---- */

static void fork_a_dependant(void *pid)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    if ((*(pid_t *)pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[1]);
        for (;;) pause();
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 0);
    cede_lock_thread(); /* so that the thread has to end */
}

TEST(a_child_with_a_death_signal_outlives_the_thread_that_started_it, .procs = 1)
{
    pid_t children[8];
    cede_wg tasks = {0};
    for (size_t i = 0; i < COUNT_OF(children); i++, join_tasks(&tasks))
        start_task(&tasks, fork_a_dependant, &children[i]);
    cede_sleep(300 * CEDE_MS);
    int64_t threads = status_field("Threads");
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        int status;
        assert_int_equal(kill(children[i], SIGTERM), 0);
        assert_int_equal(waitpid(children[i], &status, 0), children[i]);
        assert_int_equal(status, SIGTERM);
    }
    EVENTUALLY(status_field("Threads") <= threads - (int64_t)COUNT_OF(children));
}

/* ---- Stopping and continuing ---- */

enum { WAITERS = 50, SPINNERS = 4 };

/* In memory that the stopped process shares with the one that stops it. */
struct stopped {
    atomic_int timeouts;
    atomic_bool finish;
};

/* A deadline that fired twice would end the next wait early. */
static void time_out_repeatedly(void *arg)
{
    struct stopped *shared = arg;
    cede_chan *silent = cede_chan_new(0, 0);
    while (!shared->finish) {
        int64_t deadline = cede_now() + 20 * CEDE_MS;
        assert_int_equal(cede_chan_recv(silent, NULL, deadline), -ETIMEDOUT);
        assert_true(cede_now() >= deadline);
        assert_int_equal(cede_sleep(20 * CEDE_MS), 0);
        assert_true(cede_now() >= deadline + 20 * CEDE_MS);
        shared->timeouts++;
    }
    cede_chan_free(silent);
}

static void work_while_being_stopped(struct stopped *shared)
{
    struct spinners *spinners = spinners_start(SPINNERS);
    struct crowd waiters = {.kind = CROWD_OF_TASKS}, plain = {.kind = CROWD_OF_THREADS};
    for (int i = 0; i < WAITERS; i++) crowd_start(&waiters, time_out_repeatedly, shared);
    crowd_start(&plain, time_out_repeatedly, shared);
    for (; !shared->finish; cede_sleep(CEDE_MS))
        assert_in_range(read_stats().threads, 1, SPINNERS + cede_maxprocs(0) + 6);
    crowd_join(&waiters);
    crowd_join(&plain);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

static void expect_to_survive_stops(int stops, int64_t length)
{
    struct stopped *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        work_while_being_stopped(shared);
        _exit(0);
    }

    EVENTUALLY(shared->timeouts >= WAITERS);
    for (int i = 0; i < stops; i++) {
        assert_int_equal(kill(child, SIGSTOP), 0);
        raw_sleep(length);
        assert_int_equal(kill(child, SIGCONT), 0);
        raw_sleep(5 * CEDE_MS);
    }
    int before = shared->timeouts;
    EVENTUALLY(shared->timeouts >= before + 2 * WAITERS);
    shared->finish = true;
    expect_clean_exit(child);
}

TEST(a_process_that_is_stopped_for_seconds_carries_on, .procs = 2)
{
    expect_to_survive_stops(1, 2 * CEDE_SEC);
}

/* To the process, this is how a cgroup's CPU limit looks. */
TEST(a_process_that_is_stopped_most_of_the_time_carries_on)
{
    expect_to_survive_stops(15, 30 * CEDE_MS);
}
