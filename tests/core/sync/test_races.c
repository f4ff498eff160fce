/* Deadlines, select, cancellation and close race over a few channels, and every element is accounted for. */
#include <stdatomic.h>

#include "tests/callers.h"

enum { LANES = 3, SIDES = 4, MOST_PER_SENDER = 150, MOST_CASES = 5, SEEDS = 25 };

struct message {
    int sender, number;
};

static struct race {
    cede_chan *lanes[LANES];
    cede_group *group;
    cede_wg starting;
    int close_after[LANES], cancel_after;
    atomic_int delivered;
    int sent[SIDES];
    cede_chan *lane_taken[SIDES][MOST_PER_SENDER];
    cede_chan *_Atomic lane_seen[SIDES][MOST_PER_SENDER];
} race;

struct racer {
    int index, op;
    uint64_t seed;
    bool closed[LANES];
    int next_expected[LANES][SIDES];
};

/* What one wait gave: 0 or -EPIPE and its lane, or another error. */
struct outcome {
    int result, lane;
};

/* -1 once the racer has seen every lane closed. */
static int pick_open_lane(struct racer *racer)
{
    int start = (int)random_below(&racer->seed, LANES);
    for (int i = start; i < start + LANES; i++)
        if (!racer->closed[i % LANES]) return i % LANES;
    return -1;
}

static struct outcome wait_in_select(struct racer *racer, struct message *message, int64_t deadline)
{
    cede_case cases[MOST_CASES + 1];
    int lanes[MOST_CASES], n = 1 + (int)random_below(&racer->seed, MOST_CASES);
    for (int i = 0; i < n; i++) {
        lanes[i] = pick_open_lane(racer);
        cases[i] = (cede_case){.chan = race.lanes[lanes[i]], .op = racer->op, .elem = message};
    }
    cases[n] = (cede_case){.chan = random_below(&racer->seed, 2) ? cede_cancel_chan() : NULL, .op = CEDE_RECV};
    int index = cede_select(cases, (size_t)n + 1, deadline);
    if (index < 0 || index == n) return (struct outcome){index < 0 ? index : -ECANCELED, -1};
    return (struct outcome){cases[index].result, lanes[index]};
}

static struct outcome send_or_receive(struct racer *racer, struct message *message)
{
    /* Not for ever: the others may all be waiting on other lanes. */
    int64_t deadline = random_below(&racer->seed, 8) ? random_deadline(&racer->seed) : cede_after(CEDE_MS);
    struct outcome outcome = {.lane = pick_open_lane(racer)};
    if (random_below(&racer->seed, 3))
        outcome = wait_in_select(racer, message, deadline);
    else if (racer->op == CEDE_SEND)
        outcome.result = cede_chan_send(race.lanes[outcome.lane], message, deadline);
    else
        outcome.result = cede_chan_recv(race.lanes[outcome.lane], message, deadline);

    /* A wake-up left over from an earlier wait would show as an end without its cause. */
    if (outcome.result == -ETIMEDOUT)
        assert_true(cede_now() >= deadline);
    else if (outcome.result == -ECANCELED)
        assert_true(cede_canceled());
    else if (outcome.result == -EPIPE)
        assert_true(race.delivered >= race.close_after[outcome.lane]);
    else
        assert_int_equal(outcome.result, 0);
    if (outcome.result == -EPIPE) racer->closed[outcome.lane] = true;
    return outcome;
}

static void record_delivery(struct racer *racer, int lane, struct message message)
{
    assert_in_range(message.sender, 0, SIDES - 1);
    assert_in_range(message.number, racer->next_expected[lane][message.sender], MOST_PER_SENDER - 1);
    racer->next_expected[lane][message.sender] = message.number + 1;
    assert_null(atomic_exchange(&race.lane_seen[message.sender][message.number], race.lanes[lane]));

    int delivered = ++race.delivered;
    if (delivered == race.cancel_after) cede_group_cancel(race.group);
    for (int i = 0; i < LANES; i++)
        if (delivered == race.close_after[i]) assert_int_equal(cede_chan_close(race.lanes[i]), 0);
}

static void run_racer(void *arg)
{
    struct racer *racer = arg;
    int *sent = &race.sent[racer->index];
    bool sends = racer->op == CEDE_SEND;
    join_tasks(&race.starting);
    while (pick_open_lane(racer) >= 0 && !(sends && *sent == MOST_PER_SENDER)) {
        struct message message = sends ? (struct message){racer->index, *sent} : (struct message){-1, -1};
        struct outcome outcome = send_or_receive(racer, &message);
        if (outcome.result == 0 && sends)
            race.lane_taken[racer->index][(*sent)++] = race.lanes[outcome.lane];
        else if (outcome.result == 0)
            record_delivery(racer, outcome.lane, message);
        else if (!sends)
            assert_int_equal(message.sender, -1);
        if (outcome.result == -ECANCELED) return;
    }
}

static int run_racer_in_group(void *arg)
{
    const struct racer *racer = arg;
    bool locked = racer->seed % 3 == 0;
    if (locked) cede_lock_thread();
    run_racer(arg);
    return locked ? cede_unlock_thread() : 0;
}

/* Half of each side is outside the group, and sends enough to bring about every close. */
static void run_race(struct crowd *crowd, uint64_t seed)
{
    enum { SURELY_DELIVERED = SIDES / 2 * MOST_PER_SENDER };
    race = (struct race){.group = new_group(0, 0), .cancel_after = 1 + (int)random_below(&seed, SURELY_DELIVERED)};
    for (int i = 0; i < LANES; i++) {
        race.lanes[i] = new_chan(sizeof(struct message), random_below(&seed, 3));
        race.close_after[i] = 1 + (int)random_below(&seed, SURELY_DELIVERED);
    }
    struct racer racers[2 * SIDES];
    cede_wg_add(&race.starting, 1);
    for (int i = 0; i < 2 * SIDES; i++) {
        racers[i] = (struct racer){.index = i / 2, .op = i % 2 ? CEDE_SEND : CEDE_RECV, .seed = random_next(&seed)};
        if (i < SIDES)
            start_in_group(race.group, run_racer_in_group, &racers[i]);
        else
            crowd_start_varied(crowd, run_racer, &racers[i]);
    }
    cede_wg_done(&race.starting);
    crowd_join(crowd);
    finish_group(race.group, 0);

    for (int sender = 0; sender < SIDES; sender++)
        for (int number = 0; number < MOST_PER_SENDER; number++)
            assert_ptr_equal(race.lane_seen[sender][number], race.lane_taken[sender][number]);
    for (int i = 0; i < LANES; i++) {
        assert_int_equal(cede_chan_recv(race.lanes[i], NULL, CEDE_NOWAIT), -EPIPE);
        cede_chan_free(race.lanes[i]); /* which aborts if a wait left its record there */
    }
}

TEST(no_element_is_lost_repeated_or_reordered, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (uint64_t seed = 1; seed <= SEEDS; seed++) run_race(&crowd, seed + SEEDS * (uint64_t)crowd.kind);
    }
}

/* ---- Every cause comes for one wait at about the same time ---- */

static struct finish {
    cede_chan *data, *closing;
    cede_group *group;
    int64_t deadline;
    int index, value, send_result;
} finish;

static int wait_for_first_cause(void *unused)
{
    (void)unused;
    cede_case cases[] = {{.chan = finish.data, .op = CEDE_RECV, .elem = &finish.value},
                         {.chan = finish.closing, .op = CEDE_RECV}};
    finish.index = cede_select(cases, COUNT_OF(cases), finish.deadline);

    /* The causes that lost must not end the next wait. */
    cede_shield_begin();
    int64_t later = cede_after(100 * CEDE_US);
    assert_int_equal(cede_sleep_until(later), 0);
    assert_true(cede_now() >= later);
    cede_shield_end();
    return 0;
}

static void cause_at_random(void *arg)
{
    uint64_t seed = (uintptr_t)arg, cause = seed % 3;
    cede_sleep_until(finish.deadline - 100 * CEDE_US + (int64_t)random_below(&seed, 150 * CEDE_US));
    if (cause == 0) finish.send_result = cede_chan_send(finish.data, &(int){1}, random_deadline(&seed));
    if (cause == 1) assert_int_equal(cede_chan_close(finish.closing), 0);
    if (cause == 2) cede_group_cancel(finish.group);
}

TEST(of_an_element_a_close_a_cancellation_and_a_deadline_exactly_one_ends_the_wait)
{
    FOR_EACH_CROWD(crowd)
    {
        for (uintptr_t seed = 0; seed < 200; seed++) {
            finish = (struct finish){.data = new_chan(sizeof(int), 0), .closing = new_chan(0, 0)};
            finish.group = new_group(0, 0);
            finish.deadline = cede_after(250 * CEDE_US);
            start_in_group(finish.group, wait_for_first_cause, NULL);
            for (uintptr_t i = 0; i < 3; i++) crowd_start_varied(&crowd, cause_at_random, (void *)(4 * seed + i));
            crowd_join(&crowd);
            finish_group(finish.group, 0);

            assert_true(finish.index >= 0 || finish.index == -ETIMEDOUT || finish.index == -ECANCELED);
            assert_int_equal(finish.send_result, finish.index == 0 ? 0 : -ETIMEDOUT);
            assert_int_equal(finish.value, finish.index == 0);
            cede_chan_free(finish.data);
            cede_chan_free(finish.closing);
        }
    }
}
