#include "probes.h"

#include <cede.h>

#include "tools/common/measure.h"

enum { TIMERS = 4 };

struct timer {
    int64_t due, lateness;
};

static void wake_and_block(void *arg)
{
    struct timer *timer = arg;
    cede_sleep_until(timer->due);
    timer->lateness = measure_now() - timer->due;
    sleep_raw(3 * CEDE_MS);
}

static int64_t time_last_timer(void)
{
    struct timer timers[TIMERS];
    cede_wg running = {0};
    int64_t first = cede_after(5 * CEDE_MS);
    for (int i = 0; i < TIMERS; i++) {
        timers[i].due = first + 100 * CEDE_US * i;
        must(cede_wg_go(&running, wake_and_block, &timers[i]), "cede_wg_go");
    }
    must(cede_wg_wait(&running, CEDE_FOREVER), "cede_wg_wait");
    return timers[TIMERS - 1].lateness;
}

const struct probe newcomer_probe = {"newcomer_p99_ns", "a new task's p99 wait", hog_time_newcomer, 99, 50 * CEDE_MS};
const struct probe timer_probe = {"timer_p50_ns", "the fourth timer's median lateness", time_last_timer, 50,
                                  100 * CEDE_US};
