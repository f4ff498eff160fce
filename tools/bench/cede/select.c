/* The cost of waiting on several channels. */
#include <err.h>

#include "workloads.h"

enum { SOURCES = 4, SENDS_EACH = 1000000 };

static void count_into(void *channel)
{
    for (uint64_t value = 0; value < SENDS_EACH; value++) MUST(cede_chan_send(channel, &value, CEDE_FOREVER));
}

/* One receiver, and four producers with a buffered channel each. */
static void select_among_four(void)
{
    cede_case cases[SOURCES];
    uint64_t value = 0;
    uint64_t sum = 0;
    int64_t start = measure_now();
    for (int i = 0; i < SOURCES; i++) {
        cases[i] = (cede_case){.chan = must_make_channel(sizeof value, 128), .op = CEDE_RECV, .elem = &value};
        MUST(cede_go(count_into, cases[i].chan));
    }
    for (int i = 0; i < SOURCES * SENDS_EACH; i++) {
        MUST(cede_select(cases, SOURCES, CEDE_FOREVER));
        sum += value;
    }
    if (sum != (uint64_t)SOURCES * SENDS_EACH * (SENDS_EACH - 1) / 2) errx(1, "select: wrong sum");
    report_time_each(start, SOURCES * SENDS_EACH);
}

const struct workload select_workloads[] = {{"select", select_among_four}, {NULL, NULL}};
