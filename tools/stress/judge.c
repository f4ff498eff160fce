/* The judge's process never uses cede, so no failure of the runtime can hang it.
 *
 * It looks at every hog's count of steps each few milliseconds. A gap runs from the first look that saw a count to
 * the last look that still saw it, so a judge that is itself held up does not invent one.
 *
 * When the duration is over, the trial goes on until each hog has either run once more or passed the allowed gap, and
 * then until the sleeper and any probe have. So a short duration hides no starvation, even if it ends before the hogs
 * have begun. */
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
#include "rules.h"
#include "tenants.h"
#include "tools/common/measure.h"
#include "trial.h"

#define LOOK_EVERY (5 * MILLISECOND)
#define SETUP_LIMIT (60 * SECOND)

struct watch {
    uint64_t progress;
    int64_t since; /* when the judge first saw this count */
    int64_t longest_gap;
    int64_t own_step; /* how much of a gap the hog's own sleep or fill may take */
};

static int64_t longest_wait(const struct watch *watch)
{
    return watch->longest_gap - watch->own_step;
}

static pid_t start_child(struct board *board, const struct scenario *scenario, const struct options *options)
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

static struct load load_of(const struct board *board, const struct scenario *scenario, const struct options *options)
{
    struct load load = {1 + (scenario->probe != NULL), board->cpus, options->slice,
                        measure_tick()}; /* 1 is the sleeper */
    for (int i = 0; i < board->hog_count; i++) load.tasks += kinds[board->hogs[i].kind].tasks;
    return load;
}

static void look_at(const struct hog *hog, struct watch *watch)
{
    int64_t before = measure_now();
    uint64_t progress = hog->steps + hog->rounds;
    if (progress == watch->progress) {
        watch->longest_gap = MAX(watch->longest_gap, before - watch->since);
    } else {
        watch->progress = progress;
        watch->since = measure_now();
    }
}

/* Looks at every hog. Says whether each has either run since `end` or passed the allowed gap. */
static bool hogs_are_decided(const struct board *board, struct watch *watches, int64_t end, const struct result *result)
{
    bool decided = true;
    for (int i = 0; i < result->hogs; i++) {
        look_at(&board->hogs[i], &watches[i]);
        decided &= watches[i].since > end || longest_wait(&watches[i]) > result->allowed_gap;
    }
    return decided;
}

/* Whether a wait has ended since then, or one has passed the allowed gap. */
static bool series_is_decided(const struct series *series, int64_t since, int64_t now, const struct result *result)
{
    return now - series->due > result->allowed_gap || (series->began > since && series->count);
}

/* Watches until every task's fate is known. Returns the time of the last look. */
static int64_t watch_trial(const struct board *board, pid_t child, struct watch *watches, int64_t duration,
                           struct result *result)
{
    int64_t end = board->start + duration, hogs_decided_at = 0, now = board->start;
    while (child_goes_on(child, result)) {
        now = measure_now();
        if (hogs_are_decided(board, watches, end, result) && now >= end && !hogs_decided_at)
            hogs_decided_at = measure_now();
        result->elapsed = now - board->start;
        if (hogs_decided_at && series_is_decided(&board->sleeper, hogs_decided_at, now, result) &&
            (!result->scenario->probe || series_is_decided(&board->probe, hogs_decided_at, now, result)))
            break;
        report_progress(result->scenario, result->elapsed, duration);
    }
    return now;
}

/* Adds the wait that was going on at the last look, if it was too long already, and sorts. Says whether any was. */
static bool close_series(struct series *series, int64_t last_look, const struct result *result)
{
    if (last_look - series->due > result->allowed_gap) series->waits[series->count++] = last_look - series->due;
    measure_sort(series->waits, series->count);
    return measure_percentile(series->waits, series->count, 100) > result->allowed_gap;
}

static void judge_sleeper(struct series *sleeper, int64_t last_look, struct result *result)
{
    result->wakeups = sleeper->count;
    result->sleeper_starved = close_series(sleeper, last_look, result);
    size_t n = sleeper->count;
    result->p50 = measure_percentile(sleeper->waits, n, 50);
    result->p99 = measure_percentile(sleeper->waits, n, 99);
    result->worst = measure_percentile(sleeper->waits, n, 100);

    int bucket = 0;
    int64_t below = FIRST_BUCKET_BELOW;
    for (size_t i = 0; i < n; i++) {
        for (; bucket < BUCKETS - 1 && sleeper->waits[i] >= below; bucket++) below *= 10;
        result->histogram[bucket]++;
    }
}

/* Among the hogs of this kind that have the rhythm of the first. */
static double fairness_of(const struct board *board, enum kind kind)
{
    static double shares[MAX_HOGS];
    const struct rhythm *rhythm = NULL;
    size_t n = 0;
    for (const struct hog *hog = board->hogs; hog < board->hogs + board->hog_count; hog++) {
        if (hog->kind != kind) continue;
        if (!rhythm) rhythm = &hog->rhythm;
        if (hog->rhythm.nap == rhythm->nap && hog->rhythm.work == rhythm->work) shares[n++] = (double)hog->steps;
    }
    return n ? measure_jain(shares, n) : 1;
}

static void judge_hogs(const struct board *board, const struct watch *watches, struct result *result)
{
    for (int i = 0; i < result->hogs; i++) {
        const struct hog *hog = &board->hogs[i];
        result->hogs_of_kind[hog->kind]++;
        result->work[hog->kind] += hog->steps;
        result->lock_waits += hog->lock_waits;
        result->hog_gap = MAX(result->hog_gap, watches[i].longest_gap);
        result->hog_wait = MAX(result->hog_wait, longest_wait(&watches[i]));
        struct tenant *tenant = &result->tenants[hog->tenant];
        tenant->hog_wait = MAX(tenant->hog_wait, longest_wait(&watches[i]));
        result->starved_hogs += longest_wait(&watches[i]) > result->allowed_gap;
    }
    result->fairness = 1;
    for (enum kind kind = 0; kind < KINDS; kind++) result->fairness = MIN(result->fairness, fairness_of(board, kind));
}

static void stop_child(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void judge_trial(struct board *board, pid_t child, const struct options *options, struct result *result)
{
    static struct watch watches[MAX_HOGS];
    struct load load = load_of(board, result->scenario, options);
    result->procs = board->procs;
    result->hogs = board->hog_count;
    int64_t gap = scenario_has_tenants(result->scenario) ? tenants_plan(board, &load, result) : contract_wait(&load);
    result->allowed_gap = options->max_gap ? options->max_gap : gap;
    result->figures_are_judged = !options->max_gap;
    for (int i = 0; i < board->hog_count; i++) {
        int64_t own_step = board->hogs[i].rhythm.nap + contract_time_to_compute(&load, board->hogs[i].fill_time);
        watches[i] = (struct watch){.since = board->start, .own_step = options->max_gap ? 0 : own_step};
    }

    int64_t last_look = watch_trial(board, child, watches, options->duration, result);
    stop_child(child);

    judge_sleeper(&board->sleeper, last_look, result);
    result->probe_starved = result->scenario->probe && close_series(&board->probe, last_look, result);
    judge_hogs(board, watches, result);
    tenants_count(board, result);
    rules_apply(board, &load, result);
    result->threads = board->peak_threads;
    result->preemptions = board->preemptions;
    result->handoffs = board->handoffs;
}

struct result judge_scenario(const struct scenario *scenario, const struct options *options)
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
