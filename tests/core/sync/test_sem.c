/* Semaphores. */
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/callers.h"
#include "tests/reports.h"

#define IN_ORDER .procs = 1, .in_task = true, .env = "CEDE_SLICE=1s"

static cede_sem sem;
static atomic_int acquired;

TEST_EACH_CALLER(permits_are_counted_and_a_timeout_takes_none)
{
    assert_int_equal(cede_sem_acquire(&sem, CEDE_NOWAIT), -ETIMEDOUT);
    int64_t deadline = cede_after(2 * CEDE_MS);
    assert_int_equal(cede_sem_acquire(&sem, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    cede_sem_release(&sem, 0);
    cede_sem_release(&sem, 2);
    assert_int_equal(cede_sem_value(&sem), 2);
    assert_int_equal(cede_sem_acquire(&sem, CEDE_NOWAIT), 0);
    assert_int_equal(cede_sem_acquire(&sem, CEDE_FOREVER), 0);
    assert_int_equal(cede_sem_acquire(&sem, CEDE_NOWAIT), -ETIMEDOUT);
}

TEST(the_count_goes_past_32_bits, .procs = 1)
{
    cede_sem many = CEDE_SEM_INIT(3);
    cede_sem_release(&many, UINT_MAX);
    assert_int_equal(cede_sem_value(&many), (uint64_t)UINT_MAX + 3);
}

static void acquire_in_place(void *place)
{
    assert_int_equal(cede_sem_acquire(&sem, CEDE_FOREVER), 0);
    assert_int_equal(acquired++, (intptr_t)place);
}

TEST(waiters_are_served_in_order_and_before_a_newcomer, IN_ORDER)
{
    cede_wg waiters = {0};
    for (intptr_t i = 0; i < 4; i++) start_until_it_waits(&waiters, acquire_in_place, (void *)i);
    assert_int_equal(count_occurrences(dump_now(), "waiting (semaphore)"), 4);
    for (int i = 1; i <= 4; i++) {
        cede_sem_release(&sem, 1);
        assert_int_equal(cede_sem_acquire(&sem, CEDE_NOWAIT), -ETIMEDOUT);
        EVENTUALLY(acquired == i);
    }
    join_tasks(&waiters);
}

static void acquire_one(void *unused)
{
    (void)unused;
    assert_int_equal(cede_sem_acquire(&sem, patient_deadline()), 0);
    acquired++;
}

TEST(a_release_wakes_as_many_as_it_has_permits_for_and_keeps_the_rest)
{
    FOR_EACH_CROWD(crowd)
    {
        sem = (cede_sem){0};
        acquired = 0;
        for (int i = 0; i < 6; i++) crowd_start_varied(&crowd, acquire_one, NULL);
        cede_sleep(5 * CEDE_MS);
        cede_sem_release(&sem, 4);
        EVENTUALLY(acquired >= 4);
        cede_sleep(2 * CEDE_MS);
        assert_int_equal(acquired, 4);
        cede_sem_release(&sem, 5);
        crowd_join(&crowd);
        assert_int_equal(cede_sem_value(&sem), 3);
    }
}

TEST(waiters_take_no_thread, IN_ORDER)
{
    enum { WAITERS = 200 };
    cede_wg waiters = {0};
    for (int i = 0; i < WAITERS; i++) start_until_it_waits(&waiters, acquire_one, NULL);
    assert_in_range(read_stats().threads, 1, WAITERS / 4);
    cede_sem_release(&sem, WAITERS);
    join_tasks(&waiters);
}

static int hold_until_canceled(void *unused)
{
    (void)unused;
    assert_int_equal(cede_sem_acquire(&sem, CEDE_FOREVER), 0);
    acquired++;
    assert_int_equal(cede_sem_acquire(&sem, CEDE_FOREVER), -ECANCELED);
    cede_sem_release(&sem, 1);
    assert_int_equal(cede_sem_acquire(&sem, CEDE_FOREVER), -ECANCELED);
    assert_int_equal(cede_sem_acquire(&sem, CEDE_NOWAIT), 0);
    cede_sem_release(&sem, 1);
    return 0;
}

TEST(a_canceled_task_takes_no_permit_and_can_give_one_back)
{
    cede_sem_release(&sem, 1);
    cede_group *group = new_group(0, 0);
    start_in_group(group, hold_until_canceled, NULL);
    EVENTUALLY(acquired);
    cede_sleep(2 * CEDE_MS);
    cede_group_cancel(group);
    finish_group(group, 0);
    assert_int_equal(cede_sem_value(&sem), 1);
}

enum { PERMITS = 2 };

static void use_permits(void *index)
{
    static atomic_int holders;
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < 200; i++) {
        int error = cede_sem_acquire(&sem, index ? random_deadline(&seed) : patient_deadline());
        if (error) {
            assert_true(index && (error == -ETIMEDOUT || error == -ECANCELED));
            continue;
        }
        assert_in_range(++holders, 1, PERMITS);
        cede_sleep_until(random_deadline(&seed));
        holders--;
        cede_sem_release(&sem, 1);
    }
}

static int use_permits_in_group(void *index)
{
    use_permits(index);
    return 0;
}

TEST(no_permit_is_lost_or_made_in_races_with_deadlines_and_cancellation, .env = "CEDE_SLICE=100us")
{
    cede_sem_release(&sem, PERMITS);
    FOR_EACH_CROWD(crowd)
    {
        for (intptr_t i = 0; i < 5; i++) crowd_start_varied(&crowd, use_permits, (void *)i);
        for (intptr_t i = 1; i <= 20; i++) {
            cede_group *group = new_group(0, 0);
            start_in_group(group, use_permits_in_group, (void *)i);
            cede_sleep(200 * CEDE_US);
            cede_group_free(group);
        }
        crowd_join(&crowd);
        assert_int_equal(cede_sem_value(&sem), PERMITS);
    }
}

struct handover {
    cede_sem done;
    int value;
};

static void write_and_release(void *arg)
{
    struct handover *handover = arg;
    handover->value = 7;
    cede_sem_release(&handover->done, 1);
}

TEST_EACH_CALLER(a_release_orders_memory_and_the_acquirer_may_free_the_semaphore)
{
    for (int i = 0; i < 100; i++) {
        struct handover *handover = calloc(1, sizeof *handover);
        assert_int_equal(cede_go(write_and_release, handover), 0);
        assert_int_equal(cede_sem_acquire(&handover->done, patient_deadline()), 0);
        assert_int_equal(handover->value, 7);
        free(handover);
    }
}

TEST(a_null_semaphore_is_refused, .procs = 1, .dies_by = SIGABRT, .prints = "cede_sem_release")
{
    if (cede_sem_acquire(NULL, CEDE_FOREVER) == -EINVAL && cede_sem_value(NULL) == 0) cede_sem_release(NULL, 1);
}
