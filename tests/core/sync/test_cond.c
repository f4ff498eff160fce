/* Condition variables. */
#include <signal.h>

#include "tests/callers.h"

enum { WAITERS = 6 };

static cede_mutex mutex;
static cede_cond cond;
static int arrived, woken; /* under the mutex */

static int read_locked(const int *count)
{
    cede_mutex_lock(&mutex);
    int value = *count;
    cede_mutex_unlock(&mutex);
    return value;
}

TEST_EACH_CALLER(an_earlier_signal_is_not_kept_and_a_timeout_returns_with_the_lock)
{
    cede_cond_signal(&cond);
    cede_cond_broadcast(&cond);
    cede_mutex_lock(&mutex);
    assert_int_equal(cede_cond_wait(&cond, &mutex, CEDE_NOWAIT), -ETIMEDOUT);
    int64_t deadline = cede_after(2 * CEDE_MS);
    assert_int_equal(cede_cond_wait(&cond, &mutex, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
    assert_int_equal(cede_mutex_trylock(&mutex), -EBUSY);
    cede_mutex_unlock(&mutex);
}

static void wait_once(void *in_order)
{
    cede_mutex_lock(&mutex);
    int place = arrived++;
    assert_int_equal(cede_cond_wait(&cond, &mutex, CEDE_FOREVER), 0);
    if (in_order) assert_int_equal(woken, place);
    woken++;
    cede_mutex_unlock(&mutex);
}

static void gather_waiters(struct crowd *crowd, bool in_order)
{
    arrived = woken = 0;
    for (int i = 0; i < WAITERS; i++) crowd_start_varied(crowd, wait_once, (void *)in_order);
    EVENTUALLY(read_locked(&arrived) == WAITERS);
}

TEST(a_signal_wakes_only_the_one_that_has_waited_longest)
{
    FOR_EACH_CROWD(crowd)
    {
        gather_waiters(&crowd, true);
        for (int i = 1; i <= WAITERS; i++) {
            cede_cond_signal(&cond);
            EVENTUALLY(read_locked(&woken) >= i);
            cede_sleep(CEDE_MS);
            assert_int_equal(read_locked(&woken), i);
        }
        crowd_join(&crowd);
    }
}

TEST(a_broadcast_wakes_all_and_each_then_waits_for_the_lock)
{
    FOR_EACH_CROWD(crowd)
    {
        gather_waiters(&crowd, false);
        cede_mutex_lock(&mutex);
        cede_cond_broadcast(&cond);
        cede_sleep(5 * CEDE_MS);
        assert_int_equal(woken, 0);
        cede_mutex_unlock(&mutex);
        crowd_join(&crowd);
        assert_int_equal(woken, WAITERS);
    }
}

static bool over;

/* The first waiter is patient, so there is always one for a signal to wake. */
static void count_wakings(void *index)
{
    uint64_t seed = (uintptr_t)index;
    cede_mutex_lock(&mutex);
    for (arrived++; !over;) {
        int result = cede_cond_wait(&cond, &mutex, index ? random_deadline(&seed) + 1 : CEDE_FOREVER);
        if (result == 0)
            woken++;
        else
            assert_int_equal(result, -ETIMEDOUT);
    }
    cede_mutex_unlock(&mutex);
}

TEST(a_signal_that_races_with_deadlines_wakes_exactly_one, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        uint64_t seed = 1;
        over = false;
        arrived = woken = 0;
        for (intptr_t i = 0; i < 4; i++) crowd_start_varied(&crowd, count_wakings, (void *)i);
        EVENTUALLY(read_locked(&arrived) == 4);
        for (int signals = 1; signals <= 100; signals++) {
            cede_sleep_until(random_deadline(&seed));
            cede_cond_signal(&cond);
            EVENTUALLY(read_locked(&woken) >= signals);
            assert_int_equal(read_locked(&woken), signals);
        }
        cede_mutex_lock(&mutex);
        over = true;
        cede_cond_broadcast(&cond);
        cede_mutex_unlock(&mutex);
        crowd_join(&crowd);
    }
}

TEST(waiting_without_the_lock_aborts, .procs = 1, .dies_by = SIGABRT, .prints = "cede_cond_wait")
{
    cede_cond_wait(&cond, &mutex, patient_deadline());
}
