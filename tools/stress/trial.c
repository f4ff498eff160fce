#include "trial.h"

#include <cede.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tenants.h"
#include "tools/common/measure.h"

#define PUBLISH_EVERY (20 * MILLISECOND)
#define PROBE_EVERY (10 * MILLISECOND)

/* The contract calls a task light once several of its wakes have been quick. */
enum { WAKES_TO_BE_LIGHT = 10 };

static void begin_wait(struct series *series, int64_t pause)
{
    int64_t now = measure_now();
    series->due = now + pause;
    series->began = now;
}

static void end_wait(struct series *series, int64_t wait)
{
    if (series->count == MAX_WAITS) return;
    series->waits[series->count] = wait;
    series->count++;
}

static cede_wg sleeper_is_light;

static void sleeper(void *arg)
{
    struct series *series = arg;
    for (int i = 0; i < WAKES_TO_BE_LIGHT; i++) cede_sleep(SLEEP_TIME);
    begin_wait(series, SLEEP_TIME);
    cede_wg_done(&sleeper_is_light);
    for (;; begin_wait(series, SLEEP_TIME)) {
        cede_sleep_until(series->due);
        end_wait(series, measure_now() - series->due);
    }
}

static int usable_cpus(void)
{
    cede_stats stats;
    cede_read_stats(&stats);
    return stats.cpu_limit > 0 ? MIN(cede_numcpu(), (int)ceil(stats.cpu_limit)) : cede_numcpu();
}

static void publish_counts(struct board *board)
{
    cede_stats stats;
    cede_read_stats(&stats);
    board->preemptions = stats.preemptions;
    board->handoffs = stats.handoffs;
    if (stats.stacks > board->peak_stacks) board->peak_stacks = stats.stacks;
    long threads = measure_status("Threads");
    if (threads > board->peak_threads) board->peak_threads = threads;
}

/* This is a plain thread, so it goes on when every task is stuck. */
__attribute__((noreturn)) static void *keep_publishing(void *board)
{
    for (;; sleep_raw(PUBLISH_EVERY)) publish_counts(board);
}

static void prepare(struct board *board, const struct scenario *scenario, const struct options *options)
{
    if (scenario->max_threads) setenv("CEDE_MAXTHREADS", scenario->max_threads, 0);
    must(cede_maxprocs(options->procs ? options->procs : scenario->procs), "cede_maxprocs");
    board->procs = cede_maxprocs(0);
    board->cpus = MIN(board->procs, usable_cpus());
    int per_proc = scenario->hogs_per_proc ? scenario->hogs_per_proc : HOGS_PER_PROC;
    board->hog_count = options->hogs ? options->hogs : MIN(per_proc * board->procs, MAX_HOGS);
    scenario_cast(scenario, board->hogs, board->hog_count, (unsigned)options->seed);
    hogs_prepare(board->hogs, board->hog_count, options->seed, options->movable);
}

void trial_run(struct board *board, const struct scenario *scenario, const struct options *options)
{
    prepare(board, scenario, options);
    pthread_t publisher;
    if (scenario->probe) must(-pthread_create(&publisher, NULL, keep_publishing, board), "pthread_create");

    /* The sleeper goes first, so the runtime's start counts in nobody's gap. */
    cede_wg_add(&sleeper_is_light, 1);
    must(cede_go_with(sleeper, &board->sleeper, &(cede_opts){.name = "sleeper", .movable = options->movable}),
         "cede_go_with");
    must(cede_wg_wait(&sleeper_is_light, CEDE_FOREVER), "cede_wg_wait");
    begin_wait(&board->probe, PROBE_EVERY);
    board->start = measure_now();
    if (scenario_has_tenants(scenario))
        tenants_start(board, scenario);
    else
        for (int i = 0; i < board->hog_count; i++) hog_start(&board->hogs[i]);

    if (!scenario->probe) keep_publishing(board);
    for (;; begin_wait(&board->probe, PROBE_EVERY)) {
        sleep_raw(PROBE_EVERY);
        end_wait(&board->probe, scenario->probe->measure());
    }
}
