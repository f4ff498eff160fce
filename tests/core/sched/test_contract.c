/* The scheduling contract on the real runtime, in mixes of tasks that a scheduler easily gets wrong. Waits and shares
 * are measured in the CPU time that the process got, so that other load on the machine does not lengthen them. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "tests/blockers.h"
#include "tests/filters.h"
#include "tests/io_support.h"
#include "tests/scenes.h"
#include "tests/storm.h"

/* The contract's figures are 10 and 50 ms. With more Ps than CPUs, the kernel's own queue adds hundreds. */
#define PROMPT CEDE_SEC
#define LONGEST_SLICE (12 * CEDE_MS) /* the default, in whole ticks of 4 ms */
#define STEP (100 * CEDE_US)

static cede_wg tasks;
static atomic_bool stop;

static void stop_tasks(void)
{
    stop = true;
    join_tasks(&tasks);
}

/* Returns the CPU time that it used. */
static int64_t compute_unless_stopped(int64_t cpu_time)
{
    int64_t done = 0;
    for (; done < cpu_time && !stop; done += STEP) compute_for(STEP);
    return done;
}

static int usable_cpus(void)
{
    return MIN(cede_maxprocs(0), cede_numcpu());
}

/* A clock that runs only while the process has its CPUs. */
static int64_t busy_time(void)
{
    return process_cpu_ns() / usable_cpus();
}

/* ---- Bounded wait and equal shares ---- */

struct worker {
    int64_t nap, work; /* it sleeps for the one and then computes for the other */
    bool yields;       /* in place of the sleep */
    _Atomic int64_t rounds, cpu_time;
};

static struct worker workers[64];
static size_t worker_count;

static void nap_and_work(void *arg)
{
    struct worker *self = arg;
    for (; !stop; self->rounds++) {
        if (self->yields) cede_yield();
        if (self->nap) cede_sleep(self->nap);
        self->cpu_time += compute_unless_stopped(self->work);
    }
}

/* Returns the first of them. */
static struct worker *start_workers(size_t count, struct worker pattern)
{
    struct worker *first = &workers[worker_count];
    worker_count += count;
    assert_true(worker_count <= COUNT_OF(workers));
    for (size_t i = 0; i < count; i++) {
        first[i] = pattern;
        start_task(&tasks, nap_and_work, &first[i]);
    }
    return first;
}

/* Starts a task that sleeps 1 ms at a time, and waits until it has the record that makes it light. */
static struct worker *start_ticker(void)
{
    struct worker *ticker = start_workers(1, (struct worker){.nap = CEDE_MS});
    EVENTUALLY(ticker->rounds > 20);
    return ticker;
}

/* Each pass begins when the last has ended, so a worker cannot live on what it did before the mix had settled. */
static void expect_every_worker_to_keep_running(int passes)
{
    int64_t longest_wait = 5 * (int64_t)worker_count * LONGEST_SLICE / usable_cpus() + 50 * CEDE_MS;
    while (passes--) {
        int64_t before[COUNT_OF(workers)] = {0}, began = busy_time();
        for (size_t i = 0; i < worker_count; i++) before[i] = workers[i].rounds;
        /* A worker may wait once to wake, and once more if it is preempted. */
        for (size_t i = 0; i < worker_count; i++) {
            EVENTUALLY(workers[i].rounds > before[i] || busy_time() - began > 2 * longest_wait);
            assert_true(workers[i].rounds > before[i]);
        }
    }
    stop_tasks();
}

TEST(forty_nappers_that_overload_a_p_all_keep_running, .procs = 1)
{
    start_workers(40, (struct worker){.work = 2 * CEDE_MS, .nap = 10 * CEDE_MS});
    expect_every_worker_to_keep_running(5);
}

TEST(tasks_with_tiny_naps_and_a_ticker_all_keep_running, .procs = 1)
{
    start_ticker();
    start_workers(3, (struct worker){.work = 4 * CEDE_MS, .nap = CEDE_US});
    expect_every_worker_to_keep_running(30);
}

TEST(yielders_shut_out_neither_nappers_nor_a_loop_nor_a_sleeper)
{
    start_ticker();
    start_workers(4, (struct worker){.yields = true});
    start_workers(4, (struct worker){.work = 500 * CEDE_US, .nap = 100 * CEDE_US});
    start_workers(1, (struct worker){.work = STEP});
    expect_every_worker_to_keep_running(30);
}

TEST(a_nap_of_a_nanosecond_gains_nothing_on_tight_loops)
{
    enum { LOOPS = 8 };
    start_ticker();
    struct worker *napper = start_workers(1, (struct worker){.work = 3 * CEDE_MS, .nap = 1});
    struct worker *loops = start_workers(LOOPS, (struct worker){.work = STEP});
    int64_t end = process_cpu_ns() + CEDE_SEC;
    EVENTUALLY(process_cpu_ns() > end);
    stop_tasks();
    int64_t total = 0;
    for (int i = 0; i < LOOPS; i++) total += loops[i].cpu_time;
    assert_in_range(napper->cpu_time, STEP, 2 * total / LOOPS);
}

/* ---- Prompt when light ---- */

static cede_wg herd_is_coming, herd_gate;

static void wake_and_compute(void *unused)
{
    (void)unused;
    cede_wg_done(&herd_is_coming);
    assert_int_equal(cede_wg_wait(&herd_gate, CEDE_FOREVER), 0);
    compute_unless_stopped(30 * CEDE_MS);
}

TEST(a_light_sleeper_does_not_wait_behind_a_herd)
{
    enum { HERD = 1000 };
    test_needs_native(MANY_TIMERS);
    cede_wg_add(&herd_is_coming, HERD);
    cede_wg_add(&herd_gate, 1);
    for (int i = 0; i < HERD; i++) start_task(&tasks, wake_and_compute, NULL);
    join_tasks(&herd_is_coming);
    struct worker *ticker = start_ticker();

    int64_t began = busy_time();
    cede_wg_done(&herd_gate);
    for (int64_t before = began; before - began < PROMPT / 3; before = busy_time())
        for (int64_t seen = ticker->rounds; ticker->rounds <= seen + 1; raw_sleep(CEDE_MS))
            assert_in_range(busy_time() - before, 0, PROMPT);
    assert_in_range(status_field("Threads"), 1, HERD / 2);
    stop_tasks();
}

/* ---- Prompt when new ---- */

struct request {
    int64_t length;
    _Atomic int64_t began; /* in busy time; 0 until then */
};

static void serve(void *arg)
{
    struct request *request = arg;
    request->began = busy_time();
    compute_unless_stopped(request->length);
}

static void expect_a_quick_request_to_begin_promptly(void)
{
    struct request quick = {0};
    cede_wg served = {0};
    int64_t before = busy_time();
    start_task(&served, serve, &quick);
    join_tasks(&served);
    assert_in_range(quick.began - before, 0, PROMPT);
}

static void expect_quick_requests_to_begin_promptly_for(int64_t ns)
{
    for (int64_t end = busy_time() + ns; busy_time() < end;) {
        cede_sleep(50 * CEDE_MS);
        expect_a_quick_request_to_begin_promptly();
    }
}

TEST(a_quick_request_does_not_wait_behind_slow_ones_of_the_same_starter_and_function, .in_task = true)
{
    static struct request slow = {.length = CEDE_FOREVER};
    test_needs_native(MANY_TIMERS);
    for (int i = 0; i < 300; i++) start_task(&tasks, serve, &slow);
    expect_quick_requests_to_begin_promptly_for(1500 * CEDE_MS);
    stop_tasks();
}

TEST(a_quick_task_whose_function_was_once_slow_does_not_wait_behind_loops)
{
    test_needs_native(MANY_TIMERS);
    struct request slow = {.length = 30 * CEDE_MS};
    for (int i = 0; i < 8; i++) start_task(&tasks, serve, &slow);
    join_tasks(&tasks);
    struct spinners *loops = spinners_start(600);
    expect_quick_requests_to_begin_promptly_for(500 * CEDE_MS);
    spinners_stop(loops);
}

static void fork_and_join(void *levels_below)
{
    if (stop) return;
    int levels = *(int *)levels_below - 1;
    if (levels < 0) {
        for (int64_t end = cede_now() + 5 * CEDE_US; cede_now() < end;) continue;
        return;
    }
    cede_wg halves = {0};
    for (int i = 0; i < 2; i++) start_task(&halves, fork_and_join, &levels);
    assert_int_equal(cede_wg_wait(&halves, CEDE_FOREVER), 0);
}

TEST(a_deep_tree_stays_on_few_stacks_and_lets_in_a_task_from_a_plain_thread)
{
    int depth = 22;
    start_ticker();
    start_task(&tasks, fork_and_join, &depth);
    for (int64_t end = busy_time() + PROMPT / 2; busy_time() < end; cede_sleep(20 * CEDE_MS)) {
        expect_a_quick_request_to_begin_promptly();
        assert_in_range(read_stats().stacks, 1, 10000);
    }
    stop_tasks();
}

/* ---- No idle P ---- */

static bool read_thread_file(const char *thread, const char *name, char text[64])
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    ssize_t length = read(fd, text, 63);
    close(fd);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

/* The timerfd that sysmon is asleep on, or -1 while it is awake. */
static int timerfd_of_sysmon(void)
{
    DIR *threads = opendir("/proc/self/task");
    assert_non_null(threads);
    int fd = -1;
    for (struct dirent *thread; (thread = readdir(threads));) {
        char text[64], *arguments;
        if (!read_thread_file(thread->d_name, "comm", text) || strcmp(text, "cede-sysmon\n") != 0) continue;
        if (!read_thread_file(thread->d_name, "syscall", text)) test_skip(PLACE_OF_A_SLEEPER);
        if (strtol(text, &arguments, 10) == SYS_read && arguments != text) fd = (int)strtol(arguments, NULL, 16);
    }
    closedir(threads);
    return fd;
}

/* From now on, setting its timerfd does nothing. So its tick no longer hides a wake-up that is missing. */
static void stop_sysmon(void)
{
    test_needs_native(PLACE_OF_A_SLEEPER);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    int fd;
    EVENTUALLY((fd = timerfd_of_sysmon()) >= 0);
    refuse_system_call(SYS_timerfd_settime, 0, (uint32_t)fd, 0);
}

enum { TIMERS = 4, ROUNDS = 20 };

static atomic_int timers_fired, blocking_calls;

static void wake_and_block_until_all_have(void *due)
{
    cede_sleep_until(*(int64_t *)due);
    for (timers_fired++; timers_fired < TIMERS; blocking_calls++) raw_sleep(3 * CEDE_MS);
}

/* A round needs three blocking calls. It takes over 80 if a timer is found only by a spare M whose 250 ms are up. */
TEST(idle_ps_serve_timers_in_quick_succession_without_sysmon, .procs = 8)
{
    stop_sysmon();
    for (int round = 0; round < ROUNDS; round++) {
        int64_t due[TIMERS], first = cede_after(5 * CEDE_MS);
        timers_fired = 0;
        for (int i = 0; i < TIMERS; i++) {
            due[i] = first + 100 * CEDE_US * i;
            start_task(&tasks, wake_and_block_until_all_have, &due[i]);
        }
        join_tasks(&tasks);
    }
    assert_in_range(blocking_calls, 0, 40 * ROUNDS);
}

/* ---- Limits ---- */

enum { READERS = 8 };

static atomic_int readers_begun, readers_let_go, readers_locked;

/* All begin before any locks its thread, since near the limit no task is started. */
static void lock_thread_and_read(void *link)
{
    for (int place = readers_begun++; readers_let_go <= place;) cede_sleep(CEDE_MS);
    cede_lock_thread();
    readers_locked++;
    char byte;
    assert_int_equal(cede_read(((struct link *)link)->near, &byte, 1, CEDE_FOREVER), 1);
    cede_unlock_thread();
}

TEST(fds_are_polled_while_locked_tasks_hold_every_thread, .env = "CEDE_MAXTHREADS=8")
{
    struct link pipes[READERS];
    for (int i = 0; i < READERS; i++) {
        pipes[i] = link_open(LINK_PIPE);
        start_task(&tasks, lock_thread_and_read, &pipes[i]);
    }
    EVENTUALLY(readers_begun == READERS);
    while (readers_let_go++ < READERS) EVENTUALLY(readers_locked == readers_let_go);
    raw_sleep(50 * CEDE_MS); /* so that the last one waits, and sysmon has gone to sleep */
    for (int i = 0; i < READERS; i++) assert_int_equal(write(pipes[i].far, "x", 1), 1);
    join_tasks(&tasks);
}

/* With no room for a CPU timer's signal, the first preemption gives the spawner a line to write. */
TEST(threads_are_created_while_a_report_waits_for_a_full_stderr, .procs = 1)
{
    struct link errors = link_open(LINK_PIPE);
    size_t filling = fill(errors.far);
    int usual_stderr = OK(dup(STDERR_FILENO));
    OK(dup2(errors.far, STDERR_FILENO));
    assert_int_equal(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}), 0);
    struct spinners *spinners = spinners_start(2);
    raw_sleep(100 * CEDE_MS);
    blockers_start(20, false);
    for (int64_t end = patient_deadline(); !blockers_all_blocked() && cede_now() < end;) raw_sleep(CEDE_MS);
    bool all_got_threads = blockers_all_blocked();

    /* A failed assertion must be able to print. The line itself shows that there was one to write. */
    drain(errors.near, filling);
    char line[256] = "";
    ssize_t length = cede_read(errors.near, line, sizeof line - 1, cede_after(PATIENCE / 4));
    OK(dup2(usual_stderr, STDERR_FILENO));
    assert_true(all_got_threads);
    assert_true(length > 0);
    assert_contains(line, "cannot create a CPU timer");
    blockers_release();
    spinners_stop(spinners);
}
