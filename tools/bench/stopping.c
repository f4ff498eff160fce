/* How soon code that does not cooperate is stopped. */
#include <errno.h>
#include <unistd.h>

#include "side.h"

/* Spread evenly over the range, so that the samples fall at every phase of the kernel's tick. */
static int64_t spread(int sample, int samples, int64_t least, int64_t most)
{
    return least + (most - least) * sample / samples;
}

/* cancel-call: from a cancellation to the end of a read of an empty pipe. */
static void cancel_call(void)
{
    enum { SAMPLES = 300 };
    int64_t times[SAMPLES];
    int ends[2];
    if (pipe(ends) != 0) fail_with(errno, "pipe");
    for (int i = 0; i < SAMPLES; i++) times[i] = side_cancel_read(ends[0], spread(i, SAMPLES, 200 * US, 4 * MS));
    report_durations(times, SAMPLES);
}

/* budget: the CPU time that an endless loop uses beyond its budget. */
static void budget(void)
{
    enum { SAMPLES = 100 };
    int64_t overruns[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        int64_t allowed = spread(i, SAMPLES, MS, 15 * MS);
        overruns[i] = side_loop_on_budget(allowed) - allowed;
    }
    report_durations(overruns, SAMPLES);
}

const struct workload stopping_workloads[] = {{"cancel-call", cancel_call}, {"budget", budget}, {NULL, NULL}};
