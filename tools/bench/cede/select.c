/* The cost of waiting on several channels. */
#include <err.h>

#include "workloads.h"

enum { MOST_SOURCES = 64 };

static uint64_t sends_each;

static void count_into(void *channel)
{
    for (uint64_t value = 0, end = sends_each; value < end; value++)
        MUST(cede_chan_send(channel, &value, CEDE_FOREVER));
}

/* One receiver, and producers with a channel each. The channels past the first `producers` stay silent. */
static void select_among(size_t sources, size_t producers, size_t capacity, uint64_t sends)
{
    cede_case cases[MOST_SOURCES];
    uint64_t value = 0;
    uint64_t sum = 0;
    sends_each = sends;
    int64_t start = measure_now();
    for (size_t i = 0; i < sources; i++) {
        cases[i] = (cede_case){.chan = must_make_channel(sizeof value, capacity), .op = CEDE_RECV, .elem = &value};
        if (i < producers) MUST(cede_go(count_into, cases[i].chan));
    }
    for (uint64_t i = 0; i < producers * sends; i++) {
        MUST(cede_select(cases, sources, CEDE_FOREVER));
        sum += value;
    }
    if (sum != producers * sends * (sends - 1) / 2) errx(1, "select: wrong sum");
    report_time_each(start, (long)(producers * sends));
}

static void four_busy(void)
{
    select_among(4, 4, 128, 1000000);
}

static void many_busy(void)
{
    select_among(MOST_SOURCES, MOST_SOURCES, 128, 2500);
}

/* With one producer and no buffer, about every other select has to wait. */
static void four_quiet(void)
{
    select_among(4, 1, 0, 1000000);
}

static void many_quiet(void)
{
    select_among(MOST_SOURCES, 1, 0, 80000);
}

const struct workload select_workloads[] = {
    {"select", four_busy},
    {"select-wide", many_busy},
    {"select-blocking", four_quiet},
    {"select-wide-blocking", many_quiet},
    {NULL, NULL},
};
