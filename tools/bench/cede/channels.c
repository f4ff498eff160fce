/* Channels in bulk: large elements, many channels, many waiters. */
#include <err.h>
#include <stdlib.h>

#include "workloads.h"

enum { BLOCKS = 1000000 };

struct block {
    int64_t words[128];
};

static void send_blocks(void *channel)
{
    struct block block = {0};
    for (; block.words[0] < BLOCKS; block.words[0]++) MUST(cede_chan_send(channel, &block, CEDE_FOREVER));
}

static void large_elements(void)
{
    cede_chan *channel = must_make_channel(sizeof(struct block), 64);
    int64_t start = measure_now();
    MUST(cede_go(send_blocks, channel));
    for (int i = 0; i < BLOCKS; i++) {
        struct block block;
        MUST(cede_chan_recv(channel, &block, CEDE_FOREVER));
        if (block.words[0] != i) errx(1, "chan-1k: out of order");
    }
    report_time_each(start, BLOCKS);
}

static struct {
    int rounds;
    bool with_deadline;
} traffic_plan;

static void receive_rounds(void *channel)
{
    for (int round = 0; round < traffic_plan.rounds; round++) {
        int64_t value;
        MUST(cede_chan_recv(channel, &value, traffic_plan.with_deadline ? cede_after(HOUR) : CEDE_FOREVER));
        if (value != round) errx(1, "traffic: out of order");
    }
}

/* One sender goes round many receivers, each on an unbuffered channel of its own. Starting them is included. */
static void feed_in_rounds(long receivers, int rounds, bool with_deadline)
{
    traffic_plan.rounds = rounds;
    traffic_plan.with_deadline = with_deadline;
    long peak_before = peak_memory();
    cede_chan **channels = must_allocate((size_t)receivers, sizeof(cede_chan *));
    cede_wg group = {0};
    int64_t start = measure_now();
    for (long i = 0; i < receivers; i++) {
        channels[i] = must_make_channel(sizeof(int64_t), 0);
        MUST(cede_wg_go(&group, receive_rounds, channels[i]));
    }
    for (int64_t round = 0; round < rounds; round++)
        for (long i = 0; i < receivers; i++) MUST(cede_chan_send(channels[i], &round, CEDE_FOREVER));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time_each(start, receivers * rounds);
    report_peak_each(peak_before, receivers);
    for (long i = 0; i < receivers; i++) cede_chan_free(channels[i]);
    free(channels);
}

/* traffic [CHANNELS] */
static void traffic(void)
{
    feed_in_rounds(argument(1, 10000), 100, false);
}

/* deadlines [TASKS]: every wait has a deadline, and none is reached. */
static void deadlines(void)
{
    feed_in_rounds(argument(1, 50000), 10, true);
}

static cede_wg not_waiting;

static void receive_one(void *channel)
{
    cede_wg_done(&not_waiting);
    MUST(cede_chan_recv(channel, NULL, CEDE_FOREVER));
}

/* chan-waiters [TASKS]: from the start of the first to the end of the last. All wait before any gets its element. */
static void channel_waiters(void)
{
    long tasks = argument(1, 100000);
    cede_chan *channel = must_make_channel(sizeof tasks, 0);
    cede_wg group = {0};
    cede_wg_add(&not_waiting, (int)tasks);
    int64_t start = measure_now();
    start_tasks(&group, tasks, receive_one, channel);
    MUST(cede_wg_wait(&not_waiting, CEDE_FOREVER));
    for (long i = 0; i < tasks; i++) MUST(cede_chan_send(channel, &i, CEDE_FOREVER));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time_each(start, tasks);
    cede_chan_free(channel);
}

const struct workload channel_workloads[] = {
    {"chan-1k", large_elements},       {"traffic", traffic}, {"deadlines", deadlines},
    {"chan-waiters", channel_waiters}, {NULL, NULL},
};
