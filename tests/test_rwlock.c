/* The lock for many readers or one writer. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/callers.h"

enum { CONTENDERS = 6 };

static cede_rwlock lock;
static atomic_int readers, writers;

static void take(bool to_write)
{
    (to_write ? cede_rwlock_wrlock : cede_rwlock_rdlock)(&lock);
}

static int try_to_take(bool to_write)
{
    return (to_write ? cede_rwlock_trywrlock : cede_rwlock_tryrdlock)(&lock);
}

TEST_EACH_CALLER(a_try_succeeds_only_where_it_need_not_wait, .procs = 1)
{
    assert_int_equal(try_to_take(true), 0);
    assert_int_equal(try_to_take(true), -EBUSY);
    assert_int_equal(try_to_take(false), -EBUSY);
    cede_rwlock_unlock(&lock);
    for (int i = 0; i < 3; i++) assert_int_equal(try_to_take(false), 0);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(try_to_take(true), -EBUSY);
        cede_rwlock_unlock(&lock);
    }
}

static void read_until_all_do(void *unused)
{
    (void)unused;
    take(false);
    readers++;
    EVENTUALLY(readers == CONTENDERS);
    cede_rwlock_unlock(&lock);
}

TEST(readers_that_waited_for_a_writer_hold_the_lock_together)
{
    FOR_EACH_CROWD(crowd)
    {
        readers = 0;
        take(true);
        for (int i = 0; i < CONTENDERS; i++) crowd_start_varied(&crowd, read_until_all_do, NULL);
        cede_sleep(5 * CEDE_MS);
        assert_int_equal(readers, 0);
        cede_rwlock_unlock(&lock);
        crowd_join(&crowd);
    }
}

static void read_and_write_at_random(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < 1000; i++) {
        bool to_write = random_below(&seed, 4) == 0;
        if (random_below(&seed, 2) || try_to_take(to_write) != 0) take(to_write);
        atomic_int *holders = to_write ? &writers : &readers;
        ++*holders;
        if (random_below(&seed, 20) == 0) cede_sleep(10 * CEDE_US);
        assert_int_equal(writers, to_write);
        if (to_write) assert_int_equal(readers, 0);
        --*holders;
        cede_rwlock_unlock(&lock);
    }
}

TEST(a_writer_holds_the_lock_alone, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (intptr_t i = 0; i < CONTENDERS; i++) crowd_start_varied(&crowd, read_and_write_at_random, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
    }
}

static void take_in_a_hurry(void *index)
{
    static int written;
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < 20000; i++) {
        bool to_write = random_below(&seed, 16) == 0;
        take(to_write);
        int seen = to_write ? ++written : written;
        atomic_signal_fence(memory_order_seq_cst);
        assert_int_equal(written, seen);
        cede_rwlock_unlock(&lock);
    }
}

/* A reader that finds a writer is counted for a moment, and may be the last to leave. */
TEST(readers_that_turn_back_strand_no_waiter, .procs = 2)
{
    FOR_EACH_CROWD(crowd)
    {
        for (intptr_t i = 0; i < CONTENDERS; i++) crowd_start(&crowd, take_in_a_hurry, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
    }
}

static atomic_bool served;
static atomic_int turns_hogged;

static void hog_until_served(void *to_write)
{
    while (!served) {
        take(to_write);
        turns_hogged++;
        cede_sleep(200 * CEDE_US);
        cede_rwlock_unlock(&lock);
    }
}

TEST_EACH_CALLER(neither_readers_nor_writers_starve_the_other_kind)
{
    for (intptr_t hogs_write = 0; hogs_write < 2; hogs_write++) {
        struct crowd hogs = {.kind = CROWD_MIXED};
        served = false;
        turns_hogged = 0;
        for (int i = 0; i < CONTENDERS; i++) crowd_start_varied(&hogs, hog_until_served, (void *)hogs_write);
        EVENTUALLY(turns_hogged > 3 * CONTENDERS);
        take(!hogs_write);
        served = true;
        cede_rwlock_unlock(&lock);
        crowd_join(&hogs);
    }
}

static char order[16];

/* A capital letter writes. */
static void note_turn(void *letter)
{
    take(*(char *)letter < 'a');
    strncat(order, letter, 1);
    cede_rwlock_unlock(&lock);
}

TEST(waiters_get_the_lock_in_the_order_that_they_came, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    static char arrivals[] = "AbbCDeFggg";
    cede_wg waiters = {0};
    take(false);
    for (char *letter = arrivals; *letter; letter++) start_until_it_waits(&waiters, note_turn, letter);
    assert_int_equal(try_to_take(false), -EBUSY);
    assert_string_equal(order, "");
    cede_rwlock_unlock(&lock);
    join_tasks(&waiters);
    assert_string_equal(order, arrivals);
}

TEST(unlocking_a_free_lock_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_rwlock_unlock")
{
    take(false);
    cede_rwlock_unlock(&lock);
    cede_rwlock_unlock(&lock);
}
