/* cede_for. One task for each P takes ranges from a shared counter, in order. Each begins with one index, and sizes its
 * next range by the time that the last one took. A range cannot be split once it has begun. So none is more than a
 * small part of the whole, for a costly stretch after a cheap one to be shared; or of what is left, for the tasks to
 * end together. */
#include "core/sched/enter.h"

/* Long enough to hide the counter and the clock, and short enough for a cancellation to be prompt. */
#define RANGE_TIME (50 * CEDE_US)

enum { GROWTH_MAX = 8, RANGES_PER_PEER = 128, RANGES_LEFT_PER_PEER = 2 };

struct loop {
    cede_for_fn *fn;
    void *arg;
    size_t n, tasks, size_max;
    atomic_size_t next OWN_CACHE_LINE;
};

/* How many of `count` indexes one task may take, so as to leave this many such ranges for each of the others. */
static size_t fair_size(const struct loop *loop, size_t count, size_t ranges_per_peer)
{
    return (count - 1) / ((loop->tasks - 1) * ranges_per_peer + 1) + 1;
}

/* Takes up to `wanted` indexes from *begin on. Returns how many, which is 0 at the end. */
static size_t take_range(struct loop *loop, size_t wanted, size_t *begin)
{
    if (wanted > loop->size_max) wanted = loop->size_max;
    *begin = load_relaxed(loop->next);
    while (*begin < loop->n) {
        size_t most = fair_size(loop, loop->n - *begin, RANGES_LEFT_PER_PEER);
        size_t size = wanted < most ? wanted : most;
        if (atomic_compare_exchange_weak(&loop->next, begin, *begin + size)) return size;
    }
    return 0;
}

static size_t next_size(size_t size, int64_t took)
{
    if (took > RANGE_TIME) return size / (size_t)(took / RANGE_TIME) / 2 + 1;
    if (size > SIZE_MAX / GROWTH_MAX) return size;
    return size * (size_t)min64(RANGE_TIME / max64(took, 1), GROWTH_MAX);
}

static int run_ranges(void *arg)
{
    struct loop *loop = arg;
    int64_t began = os_now();
    for (size_t begin, size = 1; (size = take_range(loop, size, &begin));) {
        int error = cede_canceled() ? -ECANCELED : loop->fn(begin, begin + size, loop->arg);
        if (error) return error;
        int64_t now = os_now();
        size = next_size(size, now - began);
        began = now;
        runtime_checkpoint(); /* giving way here needs no signal, and keeps no thread */
    }
    return 0;
}

/* One task is enough to finish the loop, so only the first start's failure is an error. */
static int run_in_group(struct loop *loop, cede_group *group)
{
    int error = cede_group_go(group, run_ranges, loop, CEDE_NOWAIT);
    if (error) return error;
    for (size_t started = 1; started < loop->tasks && load_relaxed(loop->next) < loop->n; started++)
        if (cede_group_go(group, run_ranges, loop, CEDE_NOWAIT)) break;
    return cede_group_wait(group, CEDE_FOREVER);
}

int cede_for(size_t n, cede_for_fn *fn, void *arg)
{
    STOP_POINT();
    if (!fn) return -EINVAL;
    if (cede_canceled()) return -ECANCELED;
    if (!n) return 0;
    int error = runtime_start();
    if (error) return error;
    cede_group *group = cede_group_new(NULL);
    if (!group) return -ENOMEM;
    size_t procs = (size_t)cede_maxprocs(0);
    struct loop loop = {.fn = fn, .arg = arg, .n = n, .tasks = n < procs ? n : procs};
    loop.size_max = fair_size(&loop, n, RANGES_PER_PEER);

    /* The tasks read this stack. A packable caller is not packed while a wait group on it has a count. */
    cede_wg keeps_stack = {0};
    cede_wg_add(&keeps_stack, 1);
    error = run_in_group(&loop, group);
    cede_wg_done(&keeps_stack);
    cede_wg_wait(&keeps_stack, CEDE_NOWAIT);

    cede_group_free(group);
    return error;
}
