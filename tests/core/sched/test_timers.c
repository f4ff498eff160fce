/* Deadlines as values, and timers and tickers as channels. */
#include "tests/callers.h"

#define HOUR (3600 * CEDE_SEC)

TEST(after_adds_to_now_without_overflow, .procs = 1)
{
    static const int64_t spans[] = {0, 1, -CEDE_US, HOUR};
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        int64_t before = cede_now(), deadline = cede_after(spans[i]);
        assert_in_range(deadline - spans[i], before, cede_now());
    }
    assert_int_equal(cede_after(INT64_MAX), CEDE_FOREVER);
    assert_int_equal(cede_after(INT64_MAX - 1), CEDE_FOREVER);
    assert_true(cede_after(INT64_MIN) <= cede_now());
}

TEST_EACH_CALLER(sleep_until_ends_no_sooner_than_its_deadline)
{
    const int64_t deadlines[] = {INT64_MIN, CEDE_NOWAIT, cede_now(), cede_after(CEDE_MS), cede_after(3 * CEDE_MS)};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        assert_int_equal(cede_sleep_until(deadlines[i]), 0);
        assert_true(cede_now() >= deadlines[i]);
    }
}

static int64_t await_firing(cede_chan *timer, int64_t earliest)
{
    int64_t fired = 0;
    assert_int_equal(cede_chan_recv(timer, &fired, patient_deadline()), 0);
    assert_in_range(fired, earliest, cede_now());
    return fired;
}

static void assert_silent(cede_chan *timer)
{
    assert_int_equal(cede_chan_recv(timer, NULL, cede_after(5 * CEDE_MS)), -ETIMEDOUT);
}

TEST_EACH_CALLER(a_timer_fires_once_with_the_time)
{
    int64_t start = cede_now(), deadline = start + 3 * CEDE_MS;
    cede_chan *soon = cede_timer_new(deadline), *past = cede_timer_new(CEDE_NOWAIT);
    cede_chan *never = cede_timer_new(CEDE_FOREVER);
    await_firing(soon, deadline);
    await_firing(past, start);
    cede_chan *timers[] = {soon, past, never};
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        assert_silent(timers[i]);
        cede_chan_free(timers[i]);
    }
}

TEST_EACH_CALLER(a_reset_moves_stops_or_rearms_a_timer_and_drops_its_element)
{
    cede_chan *timer = cede_timer_new(cede_after(HOUR));
    for (int i = 0; i < 2; i++) {
        int64_t deadline = cede_after(CEDE_MS);
        assert_int_equal(cede_timer_reset(timer, deadline), 0);
        await_firing(timer, deadline);
    }
    assert_int_equal(cede_timer_reset(timer, CEDE_NOWAIT), 0);
    EVENTUALLY(cede_chan_len(timer) == 1);
    assert_int_equal(cede_timer_reset(timer, cede_after(HOUR)), 0);
    assert_silent(timer);
    assert_int_equal(cede_timer_reset(timer, cede_after(CEDE_MS)), 0);
    assert_int_equal(cede_timer_reset(timer, CEDE_FOREVER), 0);
    assert_silent(timer);
    cede_chan_free(timer);
}

static void await_any_firing(void *timer)
{
    await_firing(timer, 0);
}

TEST(a_reset_reaches_one_who_already_waits)
{
    cede_chan *timer = cede_timer_new(CEDE_FOREVER);
    FOR_EACH_CROWD(crowd)
    {
        crowd_start(&crowd, await_any_firing, timer);
        cede_sleep(2 * CEDE_MS);
        assert_int_equal(cede_timer_reset(timer, cede_after(CEDE_MS)), 0);
        crowd_join(&crowd);
    }
    cede_chan_free(timer);
}

TEST_EACH_CALLER(a_ticker_keeps_one_tick_and_drops_those_missed)
{
    const int64_t period = 2 * CEDE_MS;
    int64_t start = cede_now();
    cede_chan *ticker = cede_ticker_new(period);
    for (int i = 1; i <= 5; i++) await_firing(ticker, start + i * period);

    cede_sleep(10 * period);
    assert_in_range(cede_chan_len(ticker), 0, 1);
    /* One is held and one may be due; any more must be new. */
    start = cede_now();
    for (int i = -2; i < 4; i++) await_firing(ticker, i > 0 ? start + i * period : 0);

    assert_int_equal(cede_timer_reset(ticker, CEDE_FOREVER), 0);
    assert_silent(ticker);
    start = cede_after(CEDE_MS);
    assert_int_equal(cede_timer_reset(ticker, start), 0);
    for (int i = 0; i < 3; i++) await_firing(ticker, start + i * period);
    cede_chan_free(ticker);
}

TEST_EACH_CALLER(the_shortest_and_longest_periods_hold_nothing_up)
{
    cede_chan *slowest = cede_ticker_new(INT64_MAX), *fastest = cede_ticker_new(1);
    assert_int_equal(cede_timer_reset(slowest, cede_now()), 0);
    await_any_firing(slowest);
    for (int i = 0; i < 10; i++) await_any_firing(fastest);
    assert_silent(slowest);
    cede_chan_free(slowest);
    cede_chan_free(fastest);
}

TEST_EACH_CALLER(a_timer_ends_a_select_while_every_p_computes)
{
    struct spinners *spinners = spinners_start(cede_maxprocs(0));
    cede_case cases[] = {{.chan = cede_timer_new(cede_after(HOUR)), .op = CEDE_RECV},
                         {.chan = cede_timer_new(cede_after(5 * CEDE_MS)), .op = CEDE_RECV}};
    assert_int_equal(cede_select(cases, COUNT_OF(cases), CEDE_FOREVER), 1);
    spinners_stop(spinners);
    for (size_t i = 0; i < COUNT_OF(cases); i++) cede_chan_free(cases[i].chan);
}

static void reset_and_free_around_firing(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < 200; i++) {
        cede_chan *timer = i % 2 ? cede_timer_new(random_deadline(&seed)) : cede_ticker_new(50 * CEDE_US);
        cede_sleep_until(random_deadline(&seed));
        int64_t deadline = cede_after((int64_t)random_below(&seed, 100 * CEDE_US));
        assert_int_equal(cede_timer_reset(timer, deadline), 0);
        if (random_below(&seed, 2)) await_firing(timer, deadline);
        cede_chan_free(timer);
    }
}

TEST(no_element_from_before_a_reset_comes_after_it, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (intptr_t i = 0; i < 6; i++) crowd_start_varied(&crowd, reset_and_free_around_firing, (void *)i);
        crowd_join(&crowd);
    }
}

TEST_EACH_CALLER(freed_timers_leave_nothing_behind, .procs = 1)
{
    int64_t kib_before = status_field("VmRSS");
    for (int i = 0; i < 100000; i++) cede_chan_free(i % 2 ? cede_timer_new(cede_after(HOUR)) : cede_ticker_new(HOUR));
    assert_true(status_field("VmRSS") - kib_before < 2048);
}

TEST(a_bad_period_or_an_ordinary_channel_is_refused, .procs = 1)
{
    assert_null(cede_ticker_new(0));
    assert_null(cede_ticker_new(-CEDE_MS));
    assert_int_equal(cede_timer_reset(NULL, CEDE_NOWAIT), -EINVAL);
    cede_chan *chan = new_chan(sizeof(int64_t), 1);
    assert_int_equal(cede_timer_reset(chan, CEDE_NOWAIT), -EINVAL);
    cede_chan_free(chan);
}
