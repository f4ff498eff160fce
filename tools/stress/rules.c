#include "rules.h"

#include "tools/common/measure.h"
#include "tools/common/spin.h"

static void add_figure(struct result *result, struct figure figure)
{
    result->figures[result->figure_count++] = figure;
}

/* The thread limit suspends the contract. With more Ps than CPUs, it is the kernel that decides who runs. */
static bool runtime_decides(const struct board *board, const struct result *result)
{
    return !result->scenario->max_threads && board->procs == board->cpus;
}

static void prompt_when_light(const struct board *board, struct result *result)
{
    if (!runtime_decides(board, result)) return;
    add_figure(result,
               (struct figure){"sleeper_p99_ns", "the sleeper's p99 lateness", result->p99, LIGHT_P99_MAX, true});
}

static void equal_shares(const struct board *board, const struct load *load, struct result *result)
{
    uint64_t most = 0;
    for (int i = 0; i < board->hog_count; i++)
        if (board->hogs[i].rounds > most) most = board->hogs[i].rounds;
    int loops = result->hogs_of_kind[LOOP];
    if (!most || !loops || !runtime_decides(board, result)) return;
    int64_t limit = contract_share(load, spin_cpu_time(result->work[LOOP]) / loops, result->elapsed);
    add_figure(result, (struct figure){"napper_cpu_ns", "the CPU time of the greediest napper", spin_cpu_time(most),
                                       limit, true});
}

static void few_stacks(const struct board *board, struct result *result)
{
    int trees = result->hogs_of_kind[TREE];
    if (!trees) return;
    add_figure(result, (struct figure){"stacks", "the number of stacks", (int64_t)board->peak_stacks,
                                       trees * STACKS_PER_TREE_MAX, false});
}

static void probed_wait(const struct board *board, struct result *result)
{
    const struct probe *probe = result->scenario->probe;
    if (!probe) return;
    int64_t wait = measure_percentile(board->probe.waits, board->probe.count, probe->percentile);
    add_figure(result, (struct figure){probe->name, probe->wording, wait, probe->limit, true});
}

void rules_apply(const struct board *board, const struct load *load, struct result *result)
{
    prompt_when_light(board, result);
    equal_shares(board, load, result);
    few_stacks(board, result);
    probed_wait(board, result);
}
