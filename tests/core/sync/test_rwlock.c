/* The lock for many readers or one writer. */
#include <pthread.h>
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
        bool to_write = random_below(&seed, i % 2000 < 1000 ? 4 : 100) == 0;
        take(to_write);
        int seen = to_write ? ++written : written;
        if (random_below(&seed, 200) == 0) cede_yield(); /* so that it may leave on another P */
        atomic_signal_fence(memory_order_seq_cst);
        assert_int_equal(written, seen);
        cede_rwlock_unlock(&lock);
    }
}

/* A reader that finds a writer is counted for a moment, and may be the last to leave. */
TEST(brief_holders_exclude_each_other_and_strand_no_waiter, .procs = 2)
{
    FOR_EACH_CROWD(crowd)
    {
        for (intptr_t i = 0; i < CONTENDERS; i++) crowd_start(&crowd, take_in_a_hurry, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
    }
}

/* Readers that meet make the library count them by P. The lock is otherwise the same, so only its state shows that. */
static void spread(void)
{
    for (int round = 0; round < 1000 && lock.state >> 32 == 0; round++) {
        for (int i = 0; i < 3; i++) take(false);
        for (int i = 0; i < 3; i++) cede_rwlock_unlock(&lock);
    }
    assert_int_not_equal(lock.state >> 32, 0);
}

static void *unlock_once(void *unused)
{
    cede_rwlock_unlock(&lock);
    return unused;
}

TEST(readers_that_are_counted_by_p_keep_a_writer_out, .procs = 2, .in_task = true)
{
    static const int depths[] = {1, 2, 255, 256, 1000};
    for (size_t d = 0; d < COUNT_OF(depths); d++) {
        spread();
        for (int i = 0; i < depths[d]; i++) take(false);
        for (int i = 0; i < depths[d]; i++) {
            if (i == depths[d] / 2) assert_int_equal(try_to_take(true), -EBUSY);
            cede_rwlock_unlock(&lock);
        }
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
    }
}

TEST(a_free_lock_leaves_no_reader_behind_for_the_next_at_its_address, .procs = 2, .in_task = true)
{
    for (int round = 0; round < 3; round++) {
        spread();
        take(false);
        pthread_t elsewhere;
        assert_int_equal(pthread_create(&elsewhere, NULL, unlock_once, NULL), 0);
        assert_int_equal(pthread_join(elsewhere, NULL), 0);
        lock = (cede_rwlock){0};
        spread();
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
    }
}

TEST(a_lock_that_is_freed_while_held_leaves_the_next_at_its_address_alone, .procs = 2, .in_task = true)
{
    for (int round = 0; round < 20; round++) {
        spread();
        assert_int_equal(try_to_take(true), 0);
        cede_rwlock_unlock(&lock);
        spread();
        take(false);
        lock = (cede_rwlock){0};
    }
}

TEST(unlocking_a_free_lock_aborts_after_many_readers_too, .procs = 2, .in_task = true, .dies_by = SIGABRT,
     .prints = "cede_rwlock_unlock")
{
    spread();
    cede_rwlock_unlock(&lock);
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

TEST(the_readers_that_one_writer_held_back_go_before_the_next, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    static char arrivals[] = "AbbCDeFggg";
    cede_wg waiters = {0};
    take(false);
    for (char *letter = arrivals; *letter; letter++) start_until_it_waits(&waiters, note_turn, letter);
    assert_int_equal(try_to_take(false), -EBUSY);
    assert_string_equal(order, "");
    cede_rwlock_unlock(&lock);
    join_tasks(&waiters);
    assert_string_equal(order, "AbbegggCDF");
}

TEST(unlocking_a_free_lock_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_rwlock_unlock")
{
    take(false);
    cede_rwlock_unlock(&lock);
    cede_rwlock_unlock(&lock);
}
