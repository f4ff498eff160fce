/* The task lock. */
#include <linux/membarrier.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/support.h"

enum { CONTENDERS = 6, ROUNDS = 2000 };

static cede_mutex mutex;
static volatile int guarded_count;

/* Sometimes gives way between the read and the write, where only the lock keeps others out. */
static void add_under_lock(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < ROUNDS; i++) {
        cede_mutex_lock(&mutex);
        int count = guarded_count;
        uint64_t luck = random_below(&seed, 2000);
        if (luck == 0)
            cede_sleep(2 * CEDE_MS);
        else if (luck < 10)
            compute_for(100 * CEDE_US);
        else if (luck < 100)
            cede_yield();
        guarded_count = count + 1;
        cede_mutex_unlock(&mutex);
    }
}

TEST(only_one_holds_the_lock, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        guarded_count = 0;
        for (intptr_t i = 0; i < CONTENDERS; i++) crowd_start(&crowd, add_under_lock, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(guarded_count, CONTENDERS * ROUNDS);
    }
}

static void lock_and_leave(void *taken)
{
    cede_mutex_lock(&mutex);
    count_one(taken);
}

TEST(one_may_release_what_another_took)
{
    FOR_EACH_CROWD(crowd)
    {
        atomic_int taken = 0;
        for (int i = 0; i < CONTENDERS; i++) crowd_start(&crowd, lock_and_leave, &taken);
        for (int i = 1; i <= CONTENDERS; i++) {
            EVENTUALLY(atomic_load(&taken) >= i);
            cede_sleep(CEDE_MS);
            assert_int_equal(taken, i);
            cede_mutex_unlock(&mutex);
        }
        crowd_join(&crowd);
    }
}

static void pass_through(void *passed)
{
    lock_and_leave(passed);
    cede_mutex_unlock(&mutex);
}

/* The lock is free only between two calls in a row, so a waiter that had to race for it would never win on one P. */
static void hog_until_passed(void *passed)
{
    while (*(atomic_int *)passed < CONTENDERS) {
        cede_sleep(100 * CEDE_US);
        cede_mutex_unlock(&mutex);
        cede_mutex_lock(&mutex);
    }
    cede_mutex_unlock(&mutex);
}

TEST(a_holder_that_relocks_at_once_starves_no_waiter, .env = "CEDE_SLICE=1h")
{
    FOR_EACH_CROWD(crowd)
    {
        atomic_int passed = 0;
        cede_mutex_lock(&mutex);
        for (int i = 0; i < CONTENDERS; i++) crowd_start(&crowd, pass_through, &passed);
        crowd_start(&crowd, hog_until_passed, &passed);
        EVENTUALLY(passed == CONTENDERS);
        crowd_join(&crowd);
    }
}

static atomic_int arrived;

static void arrive_and_pass_through(void *passed)
{
    arrived++;
    pass_through(passed);
}

TEST(waiting_tasks_hold_no_threads, .in_task = true)
{
    enum { WAITERS = 2000 };
    atomic_int passed = 0;
    cede_wg waiters = {0};
    cede_mutex_lock(&mutex);
    for (int i = 0; i < WAITERS; i++) start_task(&waiters, arrive_and_pass_through, &passed);
    EVENTUALLY(arrived == WAITERS);
    assert_in_range(status_field("Threads"), 2, 20);
    assert_int_equal(passed, 0);
    cede_mutex_unlock(&mutex);
    join_tasks(&waiters);
    assert_int_equal(passed, WAITERS);
}

/* What the inline unlock reads. */
static uint32_t mark_of_mutex(void)
{
    return __atomic_load_n(&cede_internal_armed[cede_internal_slot(&mutex)], __ATOMIC_RELAXED);
}

static void contend_once(void)
{
    struct crowd waiter = {.kind = CROWD_OF_THREADS};
    atomic_int passed = 0;
    cede_mutex_lock(&mutex);
    uint32_t without_waiter = mark_of_mutex();
    crowd_start(&waiter, pass_through, &passed);
    EVENTUALLY(mark_of_mutex() != without_waiter);
    cede_mutex_unlock(&mutex);
    crowd_join(&waiter);
}

static void lock_alone(int times)
{
    atomic_int passed = 0;
    while (passed < times) pass_through(&passed);
}

/* There are no tasks, so nothing else calls membarrier. */
TEST(occasional_contention_interrupts_the_other_cores_only_once, .procs = 1)
{
    contend_once();
    forbid_system_call(SYS_membarrier);
    for (int i = 0; i < 20; i++) {
        lock_alone(1000);
        contend_once();
    }
}

TEST(unlocking_is_inline_again_once_contention_has_ended, .procs = 1)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) test_skip("membarrier");
    contend_once();
    assert_int_not_equal(mark_of_mutex(), 0);
    EVENTUALLY((lock_alone(50000), !mark_of_mutex()));
}

TEST(unlocking_a_new_lock_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_mutex_unlock")
{
    cede_mutex_unlock(&mutex);
}

TEST(unlocking_twice_aborts, .procs = 1, .in_task = true, .dies_by = SIGABRT, .prints = "cede_mutex_unlock")
{
    atomic_int passed = 0;
    pass_through(&passed);
    cede_mutex_unlock(&mutex);
}
