/* Waiting on several channels. */
#include <limits.h>
#include <stdlib.h>

#include "tests/callers.h"

static cede_case receiving(cede_chan *chan, int *value)
{
    return (cede_case){.chan = chan, .op = CEDE_RECV, .elem = value, .result = 1};
}

static cede_case sending(cede_chan *chan, int *value)
{
    return (cede_case){.chan = chan, .op = CEDE_SEND, .elem = value, .result = 1};
}

static void assert_runs(cede_case *cases, size_t n, int index, int result)
{
    errno = EDOM;
    assert_int_equal(cede_select(cases, n, patient_deadline()), index);
    assert_int_equal(cases[index].result, result);
    assert_int_equal(errno, EDOM);
}

TEST_EACH_CALLER(only_the_ready_case_runs_in_either_direction)
{
    cede_chan *empty = new_chan(sizeof(int), 1), *box = new_chan(sizeof(int), 1);
    int untouched = -1, in = -1, out = 7;
    cede_case cases[] = {receiving(empty, &untouched), sending(NULL, &out), receiving(box, &in), sending(box, &out)};
    for (; out < 20; out++) {
        assert_runs(cases, COUNT_OF(cases), 3, 0);
        assert_int_not_equal(in, out);
        assert_runs(cases, COUNT_OF(cases), 2, 0);
        assert_int_equal(in, out);
    }
    assert_int_equal(untouched, -1);
    cede_chan_free(empty);
    cede_chan_free(box);
}

TEST_EACH_CALLER(a_closed_channel_drains_and_is_then_always_ready)
{
    cede_chan *chan = new_chan(sizeof(int), 3);
    int value = 5;
    cede_case send = sending(chan, &value), drop = receiving(chan, NULL), receive = receiving(chan, &value);
    for (; value < 7; value++) assert_runs(&send, 1, 0, 0);
    assert_int_equal(cede_chan_close(chan), 0);
    assert_runs(&send, 1, 0, -EPIPE);
    assert_runs(&drop, 1, 0, 0);
    assert_runs(&receive, 1, 0, 0);
    assert_runs(&receive, 1, 0, -EPIPE);
    assert_int_equal(value, 6);
    cede_chan_free(chan);
}

/* The send and the receive are on one channel, and may not meet each other. */
TEST_EACH_CALLER(with_nothing_ready_it_waits_for_the_deadline_and_leaves_nothing_behind)
{
    cede_chan *chan = new_chan(sizeof(int), 0);
    int in = -1, out = 1;
    cede_case cases[] = {receiving(NULL, &in), receiving(chan, &in), sending(chan, &out), receiving(chan, &in)};
    for (size_t n = 0; n <= COUNT_OF(cases); n++) {
        assert_int_equal(cede_select(cases, n, CEDE_NOWAIT), -ETIMEDOUT);
        int64_t deadline = cede_after(2 * CEDE_MS);
        assert_int_equal(cede_select(n ? cases : NULL, n, deadline), -ETIMEDOUT);
        assert_true(cede_now() >= deadline);
    }
    assert_int_equal(cede_chan_send(chan, &out, CEDE_NOWAIT), -ETIMEDOUT);
    assert_int_equal(cede_chan_recv(chan, &in, CEDE_NOWAIT), -ETIMEDOUT);
    assert_int_equal(in, -1);
    cede_chan_free(chan);
}

/* ---- Fairness ---- */

enum { WIDEST = 64, DRAWS_EACH = 2000 };

/* Bit i of `ready` makes case i ready. The margin is at least eight standard deviations. */
static void assert_chosen_evenly(size_t n, uint64_t ready)
{
    cede_chan *idle = new_chan(sizeof(int), 0), *closed = new_chan(sizeof(int), 0);
    assert_int_equal(cede_chan_close(closed), 0);
    cede_case cases[WIDEST];
    int chosen[WIDEST] = {0}, value = 0;
    for (size_t i = 0; i < n; i++) cases[i] = (i % 3 ? receiving : sending)(ready >> i & 1 ? closed : idle, &value);
    for (int draws = DRAWS_EACH * __builtin_popcountll(ready); draws > 0; draws--) {
        int index = cede_select(cases, n, draws % 2 ? CEDE_NOWAIT : CEDE_FOREVER);
        assert_in_range(index, 0, n - 1);
        chosen[index]++;
    }
    for (size_t i = 0; i < n; i++) {
        int expected = ready >> i & 1 ? DRAWS_EACH : 0;
        assert_in_range(chosen[i], expected * 82 / 100, expected * 118 / 100);
    }
    cede_chan_free(idle);
    cede_chan_free(closed);
}

TEST_EACH_CALLER(ready_cases_are_equally_likely, .procs = 1)
{
    for (size_t n = 2; n <= 9; n++) assert_chosen_evenly(n, (1U << n) - 1);
}

/* A scan from a random start, even with a random stride, would favour the case that follows a gap. */
TEST_EACH_CALLER(ready_cases_are_equally_likely_however_they_are_spaced, .procs = 1)
{
    assert_chosen_evenly(3, 0x3);
    assert_chosen_evenly(4, 0x7);
    assert_chosen_evenly(8, 0x83);
    assert_chosen_evenly(12, 0x10f);
    assert_chosen_evenly(WIDEST, UINT64_C(0x10000000007));
}

/* ---- Waiting ---- */

enum { MANY = 5000 };

static cede_chan *many[MANY];

static void expect_each_of_many(void *unused)
{
    (void)unused;
    cede_case *cases = calloc(MANY, sizeof *cases);
    assert_non_null(cases);
    int value = -1;
    for (int i = 0; i < MANY; i++) cases[i] = receiving(many[i], &value);
    for (int i = MANY - 1; i >= 0; i -= MANY / 7) {
        assert_runs(cases, MANY, i, 0);
        assert_int_equal(value, i);
    }
    free(cases);
}

static void select_among_many_on_a_small_stack(void *unused)
{
    cede_wg selector = {0};
    cede_opts smallest = {.stack_size = 1};
    assert_int_equal(cede_wg_go_with(&selector, expect_each_of_many, unused, &smallest), 0);
    join_tasks(&selector);
}

TEST(any_one_of_thousands_of_cases_ends_the_wait)
{
    for (int i = 0; i < MANY; i++) many[i] = new_chan(sizeof(int), 0);
    struct crowd crowd = {.kind = CROWD_MIXED};
    for (int round = 0; round < 3; round++) {
        crowd_start_varied(&crowd, round < 2 ? expect_each_of_many : select_among_many_on_a_small_stack, NULL);
        for (int i = MANY - 1; i >= 0; i -= MANY / 7) EVENTUALLY(cede_chan_send(many[i], &i, CEDE_NOWAIT) == 0);
        crowd_join(&crowd);
    }
    for (int i = 0; i < MANY; i++) cede_chan_free(many[i]);
}

static void receive_once_through_three_cases(void *chan)
{
    int values[3] = {0};
    cede_case cases[] = {receiving(chan, &values[0]), receiving(chan, &values[1]), receiving(chan, &values[2])};
    int index = cede_select(cases, COUNT_OF(cases), CEDE_FOREVER);
    assert_in_range(index, 0, 2);
    for (int i = 0; i < 3; i++) assert_int_equal(values[i], i == index && cases[index].result == 0);
}

TEST(a_channel_named_thrice_is_received_from_once)
{
    FOR_EACH_CROWD(crowd)
    {
        cede_chan *chan = new_chan(sizeof(int), 0);
        for (int i = 0; i < 6; i++) crowd_start_varied(&crowd, receive_once_through_three_cases, chan);
        cede_sleep(2 * CEDE_MS);
        for (int i = 0; i < 6; i++) assert_int_equal(cede_chan_send(chan, &(int){1}, patient_deadline()), 0);
        assert_int_equal(cede_chan_send(chan, &(int){1}, CEDE_NOWAIT), -ETIMEDOUT);
        crowd_join(&crowd);

        for (int i = 0; i < 6; i++) crowd_start_varied(&crowd, receive_once_through_three_cases, chan);
        cede_sleep(2 * CEDE_MS);
        assert_int_equal(cede_chan_close(chan), 0);
        crowd_join(&crowd);
        cede_chan_free(chan);
    }
}

enum { MEETINGS = 2000 };

struct party {
    cede_chan *first, *second;
    int log[MEETINGS]; /* the number sent, or minus the number received */
};

static void meet_either_way(void *arg)
{
    struct party *party = arg;
    for (int i = 0; i < MEETINGS; i++) {
        int out = i + 1, in = 0;
        cede_case cases[] = {sending(party->first, &out), receiving(party->second, &in), sending(party->second, &out),
                             receiving(party->first, &in)};
        int index = cede_select(cases, COUNT_OF(cases), CEDE_FOREVER);
        assert_in_range(index, 0, 3);
        party->log[i] = cases[index].op == CEDE_SEND ? out : -in;
    }
}

TEST(two_selects_that_name_channels_in_opposite_orders_always_meet, .env = "CEDE_SLICE=100us")
{
    cede_chan *a = new_chan(sizeof(int), 0), *b = new_chan(sizeof(int), 0);
    FOR_EACH_CROWD(crowd)
    {
        struct party left = {a, b, {0}}, right = {b, a, {0}};
        crowd_start_varied(&crowd, meet_either_way, &left);
        crowd_start_varied(&crowd, meet_either_way, &right);
        crowd_join(&crowd);
        for (int i = 0; i < MEETINGS; i++) {
            assert_int_equal(abs(left.log[i]), i + 1);
            assert_int_equal(left.log[i], -right.log[i]);
        }
    }
    cede_chan_free(a);
    cede_chan_free(b);
}

TEST_EACH_CALLER(a_bad_case_is_refused_even_beside_a_ready_one, .procs = 1)
{
    cede_chan *chan = new_chan(sizeof(int), 1);
    int value = 1;
    cede_case bad[] = {{.chan = chan, .elem = &value},
                       {.chan = chan, .op = CEDE_RECV | CEDE_SEND, .elem = &value},
                       {.chan = chan, .op = -1, .elem = &value},
                       sending(chan, NULL)};
    for (size_t i = 0; i < 20 * COUNT_OF(bad); i++) {
        cede_case cases[] = {sending(chan, &value), bad[i % COUNT_OF(bad)]};
        assert_int_equal(cede_select(cases, COUNT_OF(cases), CEDE_FOREVER), -EINVAL);
    }
    cede_case good = sending(chan, &value);
    assert_int_equal(cede_select(&good, (size_t)INT_MAX + 1, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_select(NULL, 1, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_chan_len(chan), 0);
    cede_chan_free(chan);
}
