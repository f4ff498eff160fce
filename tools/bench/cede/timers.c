/* The cost of timer and ticker channels. */
#include <stdlib.h>
#include <time.h>

#include "workloads.h"

static cede_chan *must_make_timer(void)
{
    return must_exist(cede_timer_new(cede_after(HOUR)), "cede_timer_new");
}

/* An idle timeout that is put off again and again. */
static void timer_reset(void)
{
    enum { RESETS = 3000000 };
    cede_chan *timer = must_make_timer();
    int64_t start = measure_now();
    for (int i = 0; i < RESETS; i++) MUST(cede_timer_reset(timer, cede_after(HOUR)));
    report_time_each(start, RESETS);
    cede_chan_free(timer);
}

/* timers-pending [TIMERS]: all are made, and then all are stopped. */
static void timers_pending(void)
{
    long count = argument(1, 1000000);
    cede_chan **timers = must_allocate((size_t)count, sizeof(cede_chan *));
    int64_t start = measure_now();
    for (long i = 0; i < count; i++) timers[i] = must_make_timer();
    for (long i = 0; i < count; i++) cede_chan_free(timers[i]);
    report_time_each(start, count);
    free(timers);
}

enum { TICKERS = 1000, TICKS = 100 };

static void follow_ticker(void *unused)
{
    (void)unused;
    cede_chan *ticks = must_exist(cede_ticker_new(2 * CEDE_MS), "cede_ticker_new");
    for (int i = 0; i < TICKS; i++) MUST(cede_chan_recv(ticks, NULL, CEDE_FOREVER));
    cede_chan_free(ticks);
}

static void ticker(void)
{
    clock_t before = clock();
    time_tasks(TICKERS, follow_ticker, NULL, TICKS);
    report("cpu_ns=%.0f", (double)(clock() - before) * CEDE_SEC / CLOCKS_PER_SEC / (TICKERS * TICKS));
}

const struct workload timer_workloads[] = {
    {"timer-reset", timer_reset},
    {"timers-pending", timers_pending},
    {"ticker", ticker},
    {NULL, NULL},
};
