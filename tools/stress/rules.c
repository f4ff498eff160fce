#include "rules.h"

#include <stdlib.h>
#include <sys/param.h>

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
    if (!most || !loops || result->tenant_count || !runtime_decides(board, result)) return;
    int64_t limit = contract_share(load, spin_cpu_time(result->work[LOOP]) / loops, result->elapsed);
    add_figure(result, (struct figure){"napper_cpu_ns", "the CPU time of the greediest napper", spin_cpu_time(most),
                                       limit, true});
}

static void weights(const struct board *board, struct result *result)
{
    if (!result->tenant_count || !runtime_decides(board, result)) return;
    int64_t total = 0, error = 0;
    for (const struct tenant *tenant = result->tenants; tenant < result->tenants + result->tenant_count; tenant++) {
        total += tenant->cpu_time;
        error = MAX(error, llabs(tenant->cpu_time - tenant->due));
    }
    add_figure(result, (struct figure){"tenant_error_ns", "the distance of a tenant's CPU time from its share", error,
                                       contract_weight_error(total, result->elapsed), true});
}

/* The figure is that of the tenant which came nearest to its own bound. */
static void bounded_wait_in_shares(struct result *result)
{
    if (!result->tenant_count) return;
    const struct tenant *worst = result->tenants;
    for (const struct tenant *tenant = worst; tenant < result->tenants + result->tenant_count; tenant++)
        if (tenant->hog_wait - tenant->allowed_gap > worst->hog_wait - worst->allowed_gap) worst = tenant;
    add_figure(result, (struct figure){"tenant_wait_ns", "a hog's wait within its tenant's share", worst->hog_wait,
                                       worst->allowed_gap, true});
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
    weights(board, result);
    bounded_wait_in_shares(result);
    few_stacks(board, result);
    probed_wait(board, result);
}
