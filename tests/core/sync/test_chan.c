/* Channels, between tasks and plain threads. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/support.h"

static cede_chan *chan;

static void open_chan(size_t elem_size, size_t capacity)
{
    cede_chan_free(chan);
    chan = cede_chan_new(elem_size, capacity);
    assert_non_null(chan);
}

static int send_int(int value, int64_t deadline)
{
    return cede_chan_send(chan, &value, deadline);
}

static void assert_receives(int expected, int64_t deadline)
{
    int value = -1;
    assert_int_equal(cede_chan_recv(chan, &value, deadline), 0);
    assert_int_equal(value, expected);
}

static void assert_receive_fails(int error, int64_t deadline)
{
    int value = -1;
    assert_int_equal(cede_chan_recv(chan, &value, deadline), error);
    assert_int_equal(value, -1);
}

static void fill_and_drain(void *unused)
{
    (void)unused;
    open_chan(sizeof(int), 3);
    assert_receive_fails(-ETIMEDOUT, CEDE_NOWAIT);
    for (int i = 0; i < 2; i++) assert_int_equal(send_int(i, CEDE_NOWAIT), 0);
    for (int i = 2; i < 20; i++) {
        assert_int_equal(send_int(i, CEDE_NOWAIT), 0);
        assert_int_equal(send_int(-2, CEDE_NOWAIT), -ETIMEDOUT);
        assert_receives(i - 2, CEDE_NOWAIT);
    }
    assert_int_equal(cede_chan_close(chan), 0);
    assert_int_equal(cede_chan_close(chan), -EPIPE);
    assert_int_equal(send_int(-2, CEDE_FOREVER), -EPIPE);
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_NOWAIT), 0);
    assert_receives(19, CEDE_FOREVER);
    assert_receive_fails(-EPIPE, CEDE_FOREVER);
    assert_receive_fails(-EPIPE, CEDE_NOWAIT);
}

TEST(a_buffer_keeps_order_and_drains_after_close)
{
    fill_and_drain(NULL);
    assert_int_equal(cede_run(fill_and_drain, NULL), 0);
}

static void time_out_both_ways(void *unused)
{
    (void)unused;
    open_chan(sizeof(int), 0);
    int64_t deadline = cede_now() + 2 * CEDE_MS;
    assert_int_equal(send_int(1, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    deadline = cede_now() + 2 * CEDE_MS;
    assert_receive_fails(-ETIMEDOUT, deadline);
    assert_true(cede_now() >= deadline);
    assert_int_equal(send_int(1, CEDE_NOWAIT), -ETIMEDOUT);
}

TEST(a_wait_that_timed_out_leaves_nothing_behind)
{
    time_out_both_ways(NULL);
    assert_int_equal(cede_run(time_out_both_ways, NULL), 0);
}

static void receive_then_send(void *unused)
{
    (void)unused;
    assert_receives(7, CEDE_FOREVER);
    assert_int_equal(send_int(8, CEDE_FOREVER), 0);
}

static void send_then_receive_without_waiting(void *unused)
{
    (void)unused;
    EVENTUALLY(send_int(7, CEDE_NOWAIT) == 0);
    int value = 0;
    EVENTUALLY(cede_chan_recv(chan, &value, CEDE_NOWAIT) == 0);
    assert_int_equal(value, 8);
}

TEST(a_call_that_does_not_wait_meets_one_that_does)
{
    FOR_EACH_CROWD(crowd)
    {
        open_chan(sizeof(int), 0);
        crowd_start(&crowd, receive_then_send, NULL);
        crowd_start(&crowd, send_then_receive_without_waiting, NULL);
        crowd_join(&crowd);
    }
}

static void send_own_number(void *number)
{
    assert_int_equal(send_int((int)(intptr_t)number, CEDE_FOREVER), 0);
}

TEST(waiting_senders_are_served_in_order, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    for (size_t capacity = 0; capacity < 3; capacity++) {
        open_chan(sizeof(int), capacity);
        cede_wg senders = {0};
        for (intptr_t i = 0; i < 10; i++) {
            start_task(&senders, send_own_number, (void *)i);
            cede_yield();
        }
        for (int i = 0; i < 10; i++) assert_receives(i, CEDE_NOWAIT);
        join_tasks(&senders);
    }
}

static void expect_close_in_receive(void *unused)
{
    (void)unused;
    assert_receive_fails(-EPIPE, CEDE_FOREVER);
}

static void expect_close_in_send(void *unused)
{
    (void)unused;
    assert_int_equal(send_int(1, patient_deadline()), -EPIPE);
}

TEST(close_ends_every_wait)
{
    FOR_EACH_CROWD(crowd)
    {
        for (int sending = 0; sending < 2; sending++) {
            open_chan(sizeof(int), 0);
            for (int i = 0; i < 8; i++)
                crowd_start(&crowd, sending ? expect_close_in_send : expect_close_in_receive, NULL);
            cede_sleep(5 * CEDE_MS);
            assert_int_equal(cede_chan_close(chan), 0);
            crowd_join(&crowd);
        }
    }
}

enum { WAITING_SENDERS = 2000, TRIERS = 2 };

static atomic_int senders_begun, triers_begun;

static void send_or_see_it_closed(void *unused)
{
    (void)unused;
    senders_begun++;
    send_int(1, CEDE_FOREVER);
}

static void try_for_a_quarter_of_the_elements(void *unused)
{
    (void)unused;
    for (triers_begun++; triers_begun < TRIERS;) continue;
    for (int i = 0; i < WAITING_SENDERS / 4; i++) assert_receives(1, CEDE_NOWAIT);
}

TEST(a_buffer_that_waiting_senders_refill_is_never_seen_empty, .procs = 1)
{
    for (int round = 0; round < 5; round++) {
        cede_wg senders = {0};
        struct crowd triers = {.kind = CROWD_OF_THREADS};
        open_chan(sizeof(int), 1);
        senders_begun = triers_begun = 0;
        for (int i = 0; i < WAITING_SENDERS; i++) start_task(&senders, send_or_see_it_closed, NULL);
        EVENTUALLY(senders_begun == WAITING_SENDERS);
        for (int i = 0; i < TRIERS; i++) crowd_start(&triers, try_for_a_quarter_of_the_elements, NULL);
        crowd_join(&triers);
        assert_int_equal(cede_chan_close(chan), 0);
        join_tasks(&senders);
    }
}

TEST(elements_of_no_size_are_counted, .procs = 1)
{
    open_chan(0, 2);
    for (int i = 0; i < 3; i++) assert_int_equal(cede_chan_send(chan, NULL, CEDE_NOWAIT), i < 2 ? 0 : -ETIMEDOUT);
    for (int i = 0; i < 3; i++) assert_int_equal(cede_chan_recv(chan, NULL, CEDE_NOWAIT), i < 2 ? 0 : -ETIMEDOUT);
}

enum { LARGEST_ELEMENT = 5000, ELEMENTS_OF_EACH_SIZE = 20 };

static void send_patterns(void *size)
{
    unsigned char element[LARGEST_ELEMENT];
    for (int i = 1; i <= ELEMENTS_OF_EACH_SIZE; i++) {
        memset(element, i, *(size_t *)size);
        assert_int_equal(cede_chan_send(chan, element, CEDE_FOREVER), 0);
    }
}

TEST(elements_of_any_size_are_copied_exactly, .in_task = true)
{
    size_t sizes[] = {0, 1, 3, 4, 7, 8, 9, 16, 33, LARGEST_ELEMENT};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t *size = &sizes[i / 2];
        open_chan(*size, i % 2 * 3);
        cede_wg sender = {0};
        start_task(&sender, send_patterns, size);
        for (int number = 1; number <= ELEMENTS_OF_EACH_SIZE; number++) {
            unsigned char element[LARGEST_ELEMENT + 8] = {0}, expected[sizeof element] = {0};
            memset(expected + 1, number, *size);
            assert_int_equal(cede_chan_recv(chan, element + 1, CEDE_FOREVER), 0);
            assert_memory_equal(element, expected, sizeof element);
        }
        join_tasks(&sender);
    }
}

TEST(bad_arguments_give_errors_and_change_nothing, .procs = 1)
{
    assert_int_equal(send_int(1, CEDE_FOREVER), -EINVAL);
    assert_receive_fails(-EINVAL, CEDE_FOREVER);
    assert_int_equal(cede_chan_close(NULL), -EINVAL);
    cede_chan_free(NULL);

    open_chan(sizeof(int), 1);
    assert_int_equal(cede_chan_send(chan, NULL, CEDE_FOREVER), -EINVAL);
    assert_receive_fails(-ETIMEDOUT, CEDE_NOWAIT);
}

TEST(a_channel_too_big_for_memory_is_null, .procs = 1)
{
    errno = EDOM;
    assert_null(cede_chan_new(SIZE_MAX / 2 + 1, 2));
    assert_null(cede_chan_new(1, SIZE_MAX));
    assert_null(cede_chan_new(SIZE_MAX - 8, 1));
    limit_address_space_growth(1 << 20);
    assert_null(cede_chan_new(1024, 1 << 20));
    assert_int_equal(errno, EDOM);
}

TEST(freeing_under_a_waiter_aborts, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h", .dies_by = SIGABRT,
     .prints = "cede_chan_free")
{
    open_chan(sizeof(int), 0);
    assert_int_equal(cede_go(expect_close_in_receive, NULL), 0);
    cede_yield();
    cede_chan_free(chan);
}

/* ---- Deadlines and close race with the traffic ---- */

enum { PAIRS = 3, MOST_PER_SENDER = 300 };

static struct race {
    int close_after;
    atomic_int delivered;
    int sent[PAIRS];
    atomic_int times_received[PAIRS][MOST_PER_SENDER];
} race;

struct message {
    int sender, number;
};

struct racer {
    int index;
    uint64_t seed;
};

static int64_t racing_deadline(struct racer *racer)
{
    return random_below(&racer->seed, 4) ? random_deadline(&racer->seed) : CEDE_FOREVER;
}

static void send_until_closed(void *arg)
{
    struct racer *racer = arg;
    for (int *sent = &race.sent[racer->index]; *sent < MOST_PER_SENDER;) {
        int result = cede_chan_send(chan, &(struct message){racer->index, *sent}, racing_deadline(racer));
        if (result == -EPIPE) return;
        if (result == 0)
            ++*sent;
        else
            assert_int_equal(result, -ETIMEDOUT);
    }
}

static void receive_until_closed(void *racer)
{
    int next_expected[PAIRS] = {0};
    for (int result = 0; result != -EPIPE;) {
        struct message message = {-1, -1};
        result = cede_chan_recv(chan, &message, racing_deadline(racer));
        if (result != 0) {
            assert_true(result == -ETIMEDOUT || result == -EPIPE);
            assert_int_equal(message.sender, -1);
            continue;
        }
        assert_in_range(message.sender, 0, PAIRS - 1);
        assert_in_range(message.number, next_expected[message.sender], MOST_PER_SENDER - 1);
        next_expected[message.sender] = message.number + 1;
        race.times_received[message.sender][message.number]++;
        if (++race.delivered == race.close_after) assert_int_equal(cede_chan_close(chan), 0);
    }
}

static void run_race(struct crowd *crowd, uint64_t seed)
{
    open_chan(sizeof(struct message), random_below(&seed, 3) * 2);
    race = (struct race){.close_after = 1 + (int)random_below(&seed, PAIRS * MOST_PER_SENDER)};
    struct racer racers[2 * PAIRS];
    for (int i = 0; i < 2 * PAIRS; i++) {
        racers[i] = (struct racer){i % PAIRS, random_next(&seed)};
        crowd_start(crowd, i < PAIRS ? send_until_closed : receive_until_closed, &racers[i]);
    }
    crowd_join(crowd);
    assert_true(race.delivered >= race.close_after);
    for (int sender = 0; sender < PAIRS; sender++)
        for (int number = 0; number < MOST_PER_SENDER; number++)
            assert_int_equal(race.times_received[sender][number], number < race.sent[sender]);
}

TEST(no_race_loses_repeats_or_reorders_an_element, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (uint64_t seed = 1; seed <= 20; seed++) run_race(&crowd, seed);
    }
}
