/* CPU time comes from the rounds that the hogs count, so the runtime is not judged by its own accounts. */
#include "tenants.h"

#include <cede.h>
#include <sys/param.h>

#include "tools/common/spin.h"

static uint64_t rounds_of_tenant(const struct board *board, int tenant)
{
    uint64_t rounds = 0;
    for (const struct hog *hog = board->hogs; hog < board->hogs + board->hog_count; hog++)
        if (hog->tenant == tenant) rounds += hog->kind == LOOP ? hog->steps : hog->rounds;
    return rounds;
}

/* What a task starts with cede_go is charged to its group, so the hog cannot get out. */
static int start_hog(void *hog)
{
    hog_start(hog);
    return 0;
}

void tenants_start(struct board *board, const struct scenario *scenario)
{
    cede_group *groups[MAX_ROLES] = {0};
    for (int i = 0; i < scenario->role_count; i++) {
        groups[i] = cede_group_new(&(cede_group_opts){.weight = scenario->roles[i].weight});
        must(groups[i] ? 0 : -ENOMEM, "cede_group_new");
    }
    for (struct hog *hog = board->hogs; hog < board->hogs + board->hog_count; hog++)
        must(cede_group_go(groups[hog->tenant], start_hog, hog, CEDE_FOREVER), "cede_group_go");
    for (int i = 0; i < scenario->role_count; i++) board->head_starts[i] = rounds_of_tenant(board, i);
}

int64_t tenants_plan(const struct board *board, const struct load *load, struct result *result)
{
    struct demand demands[MAX_ROLES] = {0};
    int tasks[MAX_ROLES] = {0};
    for (const struct hog *hog = board->hogs; hog < board->hogs + board->hog_count; hog++) {
        result->tenant_count = MAX(result->tenant_count, hog->tenant + 1);
        demands[hog->tenant].weight = result->scenario->roles[hog->tenant].weight;
        demands[hog->tenant].cpus++;
        tasks[hog->tenant] += kinds[hog->kind].tasks;
    }
    int64_t widest = 0;
    for (int i = 0; i < result->tenant_count; i++) {
        struct tenant *tenant = &result->tenants[i];
        tenant->weight = demands[i].weight;
        tenant->cpus = contract_cpus_due(demands, result->tenant_count, i, load->cpus);
        tenant->allowed_gap = contract_wait_in_share(load, tasks[i], tenant->cpus);
        widest = MAX(widest, tenant->allowed_gap);
    }
    return widest;
}

void tenants_count(const struct board *board, struct result *result)
{
    double total = 0, cpus = 0;
    for (int i = 0; i < result->tenant_count; i++) {
        struct tenant *tenant = &result->tenants[i];
        tenant->cpu_time = spin_cpu_time(rounds_of_tenant(board, i) - board->head_starts[i]);
        total += (double)tenant->cpu_time;
        cpus += tenant->cpus;
    }
    for (int i = 0; i < result->tenant_count; i++)
        result->tenants[i].due = (int64_t)(total * result->tenants[i].cpus / cpus);
}
