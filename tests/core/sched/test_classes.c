/* No class of task shuts out another: those that compute, that wake, that wake each other, that start and that yield.
 */
#include <stdatomic.h>

#include "tests/storm.h"

static cede_wg hogs;
static atomic_bool stop;
static atomic_long hog_steps;

static void compute_a_little(void *unused)
{
    (void)unused;
    compute_for(10 * CEDE_MS);
}

static void live_in_every_class(void *unused)
{
    for (int i = 0; i < 3; i++) {
        cede_yield();
        cede_sleep(CEDE_MS);
        assert_int_equal(cede_run(compute_a_little, unused), 0);
    }
}

/* The hogs alone would keep every P busy. */
static void expect_all_to_progress_beside(cede_fn *hog, int hogs_per_p)
{
    for (int i = 0; i < hogs_per_p * cede_maxprocs(0); i++) start_task(&hogs, hog, NULL);
    EVENTUALLY(hog_steps > 100);

    struct spinners *spinners = spinners_start(cede_maxprocs(0) + 1);
    cede_wg visitor = {0};
    start_task(&visitor, live_in_every_class, NULL);
    join_tasks(&visitor);
    for (int i = 0; i < 3; i++) {
        long before = hog_steps;
        spinners_await_progress(spinners);
        EVENTUALLY(hog_steps > before);
    }

    stop = true;
    spinners_stop(spinners);
    join_tasks(&hogs);
}

static void wake_and_work(void *unused)
{
    (void)unused;
    for (; !stop; hog_steps++) {
        cede_sleep(50 * CEDE_US);
        compute_for(100 * CEDE_US);
    }
}

TEST(a_flood_of_wake_ups_shuts_out_nobody, .env = "CEDE_SLICE=2ms")
{
    expect_all_to_progress_beside(wake_and_work, 16);
}

static void pong(void *chan)
{
    while (cede_chan_recv(chan, NULL, CEDE_FOREVER) == 0) hog_steps++;
    cede_chan_free(chan);
}

static void ping(void *unused)
{
    (void)unused;
    cede_chan *chan = cede_chan_new(0, 0);
    start_task(&hogs, pong, chan);
    while (!stop) assert_int_equal(cede_chan_send(chan, NULL, CEDE_FOREVER), 0);
    cede_chan_close(chan);
}

TEST(ping_pong_pairs_shut_out_nobody, .env = "CEDE_SLICE=2ms")
{
    expect_all_to_progress_beside(ping, 1);
}

static void start_successor(void *unused)
{
    hog_steps++;
    if (!stop) start_task(&hogs, start_successor, unused);
}

TEST(spawn_chains_shut_out_nobody, .env = "CEDE_SLICE=2ms")
{
    expect_all_to_progress_beside(start_successor, 1);
}

static void keep_yielding(void *unused)
{
    (void)unused;
    for (; !stop; hog_steps++) cede_yield();
}

TEST(yield_loops_shut_out_nobody, .env = "CEDE_SLICE=2ms")
{
    expect_all_to_progress_beside(keep_yielding, 2);
}
