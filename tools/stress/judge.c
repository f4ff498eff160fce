/* The judge's process never uses cede, so no failure of the runtime can hang it.
 *
 * It looks at every hog's count of steps each few milliseconds. A gap runs from the first look that saw a count to
 * the last look that still saw it, so a judge that is itself held up does not invent one.
 *
 * When the duration is over, the trial goes on until each hog has either run once more or passed the allowed gap, and
 * then until the sleeper has. So a short duration hides no starvation, even if it ends before the hogs have begun. */
#include "judge.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "report.h"
#include "tools/common/measure.h"
#include "trial.h"

#define LOOK_EVERY (5 * MILLISECOND)
#define SETUP_LIMIT (60 * SECOND)
#define LONGEST_TICK (10 * MILLISECOND)
#define MACHINE_NOISE (250 * MILLISECOND)
#define ROUNDS_ALLOWED 4

struct watch {
    uint64_t steps;
    int64_t since; /* when the judge first saw this count */
    int64_t longest_gap;
};

static pid_t start_child(struct board *board, int scenario, const struct options *options)
{
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, the child's status would be lost */
    pid_t judge = getpid();
    pid_t child = fork();
    if (child < 0) err(1, "fork");
    if (child > 0) return child;

    /* The hogs must not outlive the judge, however it dies; it may have died already. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != judge) _exit(1);
    trial_run(board, scenario, options);
}

/* Waits until the next look. Returns false if the child has ended, and leaves it to be reaped. */
static bool child_goes_on(pid_t child, struct result *result)
{
    nanosleep(&(struct timespec){.tv_nsec = LOOK_EVERY}, NULL);
    siginfo_t end = {0};
    if (waitid(P_PID, child, &end, WEXITED | WNOHANG | WNOWAIT) != 0) err(1, "waitid");
    if (!end.si_pid) return true;
    if (end.si_code == CLD_EXITED)
        snprintf(result->failure, sizeof result->failure, "exited with status %d", end.si_status);
    else
        snprintf(result->failure, sizeof result->failure, "was ended by signal %d (%s)", end.si_status,
                 strsignal(end.si_status));
    return false;
}

static bool await_start(const struct board *board, pid_t child, struct result *result)
{
    for (int64_t limit = measure_now() + SETUP_LIMIT; measure_now() < limit;) {
        if (board->start) return true;
        if (!child_goes_on(child, result)) return false;
    }
    snprintf(result->failure, sizeof result->failure, "did not start in %d s", (int)(SETUP_LIMIT / SECOND));
    return false;
}

/* Past 100 hogs that keep a thread, cede starts the next only every few turns: see docs/limits.md. */
static int64_t turns_to_admit(int64_t hogs)
{
    int64_t turns = 0;
    for (int64_t started = 100; started < hogs; started++) turns += MAX(4, started / 64);
    return turns;
}

/* A fair scheduler makes a hog wait one round, in which each hog on its CPU has a turn. Turns are whole kernel
 * ticks, and a hog shows nothing until it has finished a step. */
static int64_t default_gap(const struct board *board, int64_t slice, bool movable)
{
    int64_t turn = MAX(slice, LONGEST_TICK) + board->longest_step;
    int64_t round = turn * howmany(board->hog_count, board->cpus);
    int64_t admission = movable ? 0 : turn * turns_to_admit(board->hog_count) / board->cpus;
    return MIN(MACHINE_NOISE + ROUNDS_ALLOWED * round + admission, MAX_TIME);
}

static void look_at(const struct hog *hog, struct watch *watch)
{
    int64_t before = measure_now();
    uint64_t steps = hog->steps;
    if (steps == watch->steps) {
        watch->longest_gap = MAX(watch->longest_gap, before - watch->since);
    } else {
        watch->steps = steps;
        watch->since = measure_now();
    }
}

/* Looks at every hog. Says whether each has either run since `end` or passed the allowed gap. */
static bool hogs_are_decided(const struct board *board, struct watch *watches, int64_t end, const struct result *result)
{
    bool decided = true;
    for (int i = 0; i < result->hogs; i++) {
        look_at(&board->hogs[i], &watches[i]);
        decided &= watches[i].since > end || watches[i].longest_gap > result->allowed_gap;
    }
    return decided;
}

/* Watches until every task's fate is known. Returns how long the sleeper is overdue, if that is too long, or 0. */
static int64_t watch_trial(const struct board *board, pid_t child, struct watch *watches, int64_t duration,
                           struct result *result)
{
    int64_t end = board->start + duration, hogs_decided_at = 0;
    for (int i = 0; i < result->hogs; i++) watches[i].since = board->start;

    while (child_goes_on(child, result)) {
        int64_t now = measure_now();
        int64_t due = board->due;
        if (hogs_are_decided(board, watches, end, result) && now >= end && !hogs_decided_at)
            hogs_decided_at = measure_now();
        result->elapsed = now - board->start;
        if (hogs_decided_at && now - due > result->allowed_gap) return now - due;
        if (hogs_decided_at && due - SLEEP_TIME > hogs_decided_at && board->wakeups) return 0;
        report_progress(result->scenario, result->elapsed, duration);
    }
    return 0;
}

static void judge_sleeper(struct board *board, int64_t overdue, struct result *result)
{
    size_t n = result->wakeups = board->wakeups;
    if (overdue) board->lateness[n++] = overdue;
    measure_sort(board->lateness, n);
    result->p50 = measure_percentile(board->lateness, n, 50);
    result->p99 = measure_percentile(board->lateness, n, 99);
    result->worst = measure_percentile(board->lateness, n, 100);
    result->sleeper_starved = result->worst > result->allowed_gap;

    int bucket = 0;
    int64_t below = FIRST_BUCKET_BELOW;
    for (size_t i = 0; i < n; i++) {
        for (; bucket < BUCKETS - 1 && board->lateness[i] >= below; bucket++) below *= 10;
        result->histogram[bucket]++;
    }
}

static void judge_hogs(const struct board *board, const struct watch *watches, struct result *result)
{
    static double shares[MAX_HOGS];
    result->fairness = 1;
    for (int kind = 0; kind < KINDS; kind++) {
        int n = 0;
        for (int i = 0; i < result->hogs; i++) {
            if (board->hogs[i].kind != kind) continue;
            shares[n++] = (double)watches[i].steps;
            result->lock_waits += board->hogs[i].lock_waits;
            result->work[kind] += watches[i].steps;
            result->hog_gap = MAX(result->hog_gap, watches[i].longest_gap);
            result->starved_hogs += watches[i].longest_gap > result->allowed_gap;
        }
        result->hogs_of_kind[kind] = n;
        if (n) result->fairness = MIN(result->fairness, measure_jain(shares, n));
    }
}

static void stop_child(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void judge_trial(struct board *board, pid_t child, const struct options *options, struct result *result)
{
    static struct watch watches[MAX_HOGS];
    memset(watches, 0, sizeof watches);
    result->procs = board->procs;
    result->hogs = board->hog_count;
    result->allowed_gap = options->max_gap ? options->max_gap : default_gap(board, options->slice, options->movable);

    int64_t overdue = watch_trial(board, child, watches, options->duration, result);
    stop_child(child);

    judge_sleeper(board, overdue, result);
    judge_hogs(board, watches, result);
    result->threads = board->peak_threads;
    result->preemptions = board->preemptions;
    result->handoffs = board->handoffs;
}

struct result judge_scenario(int scenario, const struct options *options)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (board == MAP_FAILED) err(1, "mmap");

    struct result result = {.scenario = scenario};
    pid_t child = start_child(board, scenario, options);
    if (await_start(board, child, &result))
        judge_trial(board, child, options, &result);
    else
        stop_child(child);
    report_progress_done();
    munmap(board, sizeof *board);
    return result;
}
