/* Stopping by a group's cancellation. */
#include <err.h>
#include <unistd.h>

#include "tools/bench/side.h"
#include "tools/common/spin.h"
#include "workloads.h"

struct reader {
    int fd;
    cede_wg starting;
    int64_t ended;
};

static int read_until_canceled(void *arg)
{
    struct reader *reader = arg;
    char byte;
    cede_wg_done(&reader->starting);
    cede_interruptible_begin();
    bool canceled = read(reader->fd, &byte, 1) < 0 && errno == ECANCELED;
    reader->ended = measure_now();
    cede_interruptible_end();
    if (!canceled) errx(1, "the read did not fail with ECANCELED");
    return 0;
}

int64_t side_cancel_read(int fd, int64_t after)
{
    struct reader reader = {.fd = fd};
    cede_group *group = must_make_group((cede_group_opts){0});
    cede_wg_add(&reader.starting, 1);
    MUST(cede_group_go(group, read_until_canceled, &reader, CEDE_FOREVER));
    MUST(cede_wg_wait(&reader.starting, CEDE_FOREVER));
    cede_sleep(after);
    int64_t canceled = measure_now();
    cede_group_cancel(group);
    cede_group_free(group);
    return reader.ended - canceled;
}

static int loop(void *unused)
{
    (void)unused;
    spin_for(SPIN_FOR_EVER);
    return 0;
}

/* A task that is not movable keeps its thread when it is preempted, so the thread's clock is its own. */
static int time_stoppable_loop(void *used)
{
    int64_t before = measure_thread_cpu_time();
    int result = cede_stoppable(loop, NULL);
    *(int64_t *)used = measure_thread_cpu_time() - before;
    return result;
}

int64_t side_loop_on_budget(int64_t budget)
{
    int64_t used = 0;
    cede_group *group = must_make_group((cede_group_opts){.cpu_budget = budget});
    MUST(cede_group_go(group, time_stoppable_loop, &used, CEDE_FOREVER));
    if (cede_group_wait(group, CEDE_FOREVER) != -CEDE_EBUDGET) errx(1, "the loop did not end for its budget");
    cede_group_free(group);
    return used;
}
