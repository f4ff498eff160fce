#include "trial.h"

#include <cede.h>
#include <math.h>
#include <sys/param.h>

#include "tools/common/measure.h"

#define PUBLISH_EVERY (20 * MILLISECOND)

static void sleeper(void *arg)
{
    struct board *board = arg;
    for (uint64_t n = 0;; n++) {
        int64_t due = measure_now() + SLEEP_TIME;
        board->due = due;
        cede_sleep(SLEEP_TIME);
        if (n >= MAX_WAKEUPS) continue;
        board->lateness[n] = measure_now() - due;
        board->wakeups = n + 1;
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
    long threads = measure_status("Threads");
    if (threads > board->peak_threads) board->peak_threads = threads;
}

static void return_at_once(void *unused)
{
    (void)unused;
}

void trial_run(struct board *board, int scenario, const struct options *options)
{
    must(cede_maxprocs(options->procs), "cede_maxprocs");
    board->procs = cede_maxprocs(0);
    board->cpus = MIN(board->procs, usable_cpus());
    board->hog_count = options->hogs ? options->hogs : HOGS_PER_PROC * board->procs;
    board->longest_step = hogs_prepare(board->hogs, board->hog_count, scenario, options->seed, options->movable);
    must(cede_run(return_at_once, NULL), "cede_run"); /* so that the runtime's start counts in nobody's gap */
    board->due = measure_now();
    board->start = board->due;

    must(cede_go_with(sleeper, board, &(cede_opts){.name = "sleeper", .movable = options->movable}), "cede_go_with");
    for (int i = 0; i < board->hog_count; i++) hog_start(&board->hogs[i]);

    /* This is a plain thread, so it goes on when every task is stuck. */
    for (;;) {
        publish_counts(board);
        cede_sleep(PUBLISH_EVERY);
    }
}
