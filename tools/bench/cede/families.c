/* Tasks that belong together: fork-join, groups, and the values that a task carries. */
#include <err.h>

#include "tools/common/spin.h"
#include "workloads.h"

/* A call that runs as a task. */
struct call {
    long input;
    long tasks; /* the result: how many it took, with itself */
};

static void descend(void *arg)
{
    struct call *call = arg;
    struct call below = {call->input - 1, 0};
    if (below.input > 0) {
        cede_wg child = {0};
        MUST(cede_wg_go(&child, descend, &below));
        MUST(cede_wg_wait(&child, CEDE_FOREVER));
    }
    call->tasks = below.tasks + 1;
}

static void fibonacci(void *arg)
{
    struct call *call = arg;
    struct call parts[2] = {{call->input - 1, 0}, {call->input - 2, 0}};
    if (call->input >= 2) {
        cede_wg children = {0};
        for (int i = 0; i < 2; i++) MUST(cede_wg_go(&children, fibonacci, &parts[i]));
        MUST(cede_wg_wait(&children, CEDE_FOREVER));
    }
    call->tasks = parts[0].tasks + parts[1].tasks + 1;
}

static void time_calls(cede_fn *function, long input, long tasks, int repeats)
{
    int64_t start = measure_now();
    for (int i = 0; i < repeats; i++) {
        struct call root = {input, 0};
        function(&root);
        if (root.tasks != tasks) errx(1, "fork-join: %ld tasks, not %ld", root.tasks, tasks);
    }
    report_time_each(start, tasks * repeats);
}

/* A chain in which each task waits for the next. */
static void fork_deep(void)
{
    time_calls(descend, 10000, 10000, 20);
}

/* A tree whose leaves lie from 13 to 26 levels down. */
static void fork_uneven(void)
{
    time_calls(fibonacci, 27, 635621, 1);
}

static atomic_long stacks_in_use, peak_stacks;

static void fork_and_join(void *depth)
{
    long stacks = ++stacks_in_use, below = *(long *)depth - 1;
    for (long peak = peak_stacks; stacks > peak && !atomic_compare_exchange_weak(&peak_stacks, &peak, stacks);)
        continue;
    if (below < 0) {
        spin_for(5 * US);
    } else {
        cede_wg halves = {0};
        start_tasks(&halves, 2, fork_and_join, &below);
        MUST(cede_wg_wait(&halves, CEDE_FOREVER));
    }
    stacks_in_use--;
}

/* tree [DEPTH]: the most tasks of a binary tree that have begun and not ended, and so have a stack each. */
static void tree(void)
{
    long depth = argument(0, 22);
    spin_calibrate();
    int64_t start = measure_now();
    fork_and_join(&depth);
    report("stacks=%ld", (long)peak_stacks);
    report_time(start);
}

static int succeed(void *unused)
{
    (void)unused;
    return 0;
}

static cede_wg not_waiting;

static int wait_for_cancellation(void *silent)
{
    cede_wg_done(&not_waiting);
    return cede_chan_recv(silent, NULL, CEDE_FOREVER);
}

static cede_group *start_group(int tasks, cede_group_fn *task, void *arg)
{
    cede_group *group = must_exist(cede_group_new(NULL), "cede_group_new");
    for (int i = 0; i < tasks; i++) MUST(cede_group_go(group, task, arg, CEDE_FOREVER));
    return group;
}

/* A group for each request, as a server would make them. */
static void group_wait(void)
{
    enum { GROUPS = 100000, TASKS = 10 };
    int64_t start = measure_now();
    for (int i = 0; i < GROUPS; i++) {
        cede_group *group = start_group(TASKS, succeed, NULL);
        MUST(cede_group_wait(group, CEDE_FOREVER));
        cede_group_free(group);
    }
    report_time_each(start, (long)GROUPS * TASKS);
}

/* Starting the tasks is included. */
static void group_cancel(void)
{
    enum { GROUPS = 400, TASKS = 1000 };
    cede_chan *silent = must_make_channel(0, 0);
    int64_t start = measure_now();
    for (int i = 0; i < GROUPS; i++) {
        cede_wg_add(&not_waiting, TASKS);
        cede_group *group = start_group(TASKS, wait_for_cancellation, silent);
        MUST(cede_wg_wait(&not_waiting, CEDE_FOREVER));
        cede_group_cancel(group);
        if (cede_group_wait(group, CEDE_FOREVER) != -ECANCELED) errx(1, "group-cancel: the tasks were not cancelled");
        cede_group_free(group);
    }
    report_time_each(start, (long)GROUPS * TASKS);
    cede_chan_free(silent);
}

static void local_get(void)
{
    enum { CALLS = 50000000 };
    static cede_local key;
    static int value;
    MUST(cede_local_set(&key, &value));
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++)
        if (cede_local_get(&key) != &value) errx(1, "local: wrong value");
    report_time_each(start, CALLS);
}

const struct workload family_workloads[] = {
    {"fork-deep", fork_deep},       {"fork-uneven", fork_uneven}, {"tree", tree}, {"group", group_wait},
    {"group-cancel", group_cancel}, {"local", local_get},         {NULL, NULL},
};
