/* The cost of the small calls, with nobody to wait for. */
#include <err.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workloads.h"

enum { CALLS = 5000000 };

static void read_clock(void)
{
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++)
        if (cede_now() < start) errx(1, "now: the clock went back");
    report_time_each(start, CALLS);
}

static void try_lock(void)
{
    static cede_mutex mutex;
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) {
        MUST(cede_mutex_trylock(&mutex));
        cede_mutex_unlock(&mutex);
    }
    report_time_each(start, CALLS);
}

static void lock_thread(void)
{
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) {
        MUST(cede_lock_thread());
        MUST(cede_unlock_thread());
    }
    report_time_each(start, CALLS);
}

/* Go marks every system call so. */
static void marked_call(void)
{
    enum { MARKED = CALLS / 10 };
    int64_t start = measure_now();
    for (int i = 0; i < MARKED; i++) {
        cede_blocking_begin();
        syscall(SYS_getppid);
        cede_blocking_end();
    }
    report_time_each(start, MARKED);
}

static void channel_life(void)
{
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) {
        cede_chan *channel = must_make_channel(sizeof(int64_t), 1);
        MUST(cede_chan_close(channel));
        cede_chan_free(channel);
    }
    report_time_each(start, CALLS);
}

static void try_empty_channel(void)
{
    cede_chan *channel = must_make_channel(sizeof(int64_t), 1);
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++)
        if (cede_chan_recv(channel, NULL, CEDE_NOWAIT) != -ETIMEDOUT) errx(1, "chan-try: it was not empty");
    report_time_each(start, CALLS);
    cede_chan_free(channel);
}

const struct workload call_workloads[] = {
    {"now", read_clock},
    {"trylock", try_lock},
    {"lock-thread", lock_thread},
    {"marked", marked_call},
    {"chan-life", channel_life},
    {"chan-try", try_empty_channel},
    {NULL, NULL},
};
