/* Taking the task lock without waiting. */
#include "tests/callers.h"

static cede_mutex mutex;

TEST_EACH_CALLER(only_a_free_lock_is_taken, .procs = 1)
{
    assert_int_equal(cede_mutex_trylock(&mutex), 0);
    assert_int_equal(cede_mutex_trylock(&mutex), -EBUSY);
    cede_mutex_unlock(&mutex);
    cede_mutex_lock(&mutex);
    assert_int_equal(cede_mutex_trylock(&mutex), -EBUSY);
    cede_mutex_unlock(&mutex);
}

enum { CONTENDERS = 6, ROUNDS = 1000 };

static volatile int guarded_count;

static void try_then_wait(void *index)
{
    uint64_t seed = (uintptr_t)index;
    for (int i = 0; i < ROUNDS; i++) {
        if (cede_mutex_trylock(&mutex) == -EBUSY) cede_mutex_lock(&mutex);
        int count = guarded_count;
        if (random_below(&seed, 300) == 0) cede_sleep(2 * CEDE_MS); /* long enough for the lock to be handed over */
        guarded_count = count + 1;
        cede_mutex_unlock(&mutex);
    }
}

TEST(trying_and_waiting_exclude_each_other, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        guarded_count = 0;
        for (intptr_t i = 0; i < CONTENDERS; i++) crowd_start_varied(&crowd, try_then_wait, (void *)i);
        crowd_join(&crowd);
        assert_int_equal(guarded_count, CONTENDERS * ROUNDS);
    }
    assert_int_equal(cede_mutex_trylock(&mutex), 0);
}
