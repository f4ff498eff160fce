/* Many waiters, each on an object of its own. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/sync/parking_lot.h"
#include "tests/support.h"

/* Enough to make one bucket's table grow three times. */
enum { OBJECTS = 150, WAITERS_EACH = 2 };

static struct object {
    cede_wg *gate;
    cede_wg waiters;
    atomic_bool is_open;
} objects[OBJECTS];

static atomic_int arrived;

static bool is_in_first_bucket(const cede_wg *wg)
{
    return hash_bits(parking_key(wg, PARKING_WAIT_GROUP), PARKING_BITS) == 0;
}

static void wait_at_own_gate(void *arg)
{
    struct object *object = arg;
    assert_int_equal(cede_wg_wait(object->gate, cede_now() + CEDE_MS), -ETIMEDOUT);
    arrived++;
    assert_int_equal(cede_wg_wait(object->gate, CEDE_FOREVER), 0);
    assert_true(object->is_open);
}

static void fill_and_drain_bucket(void)
{
    arrived = 0;
    for (struct object *object = objects; object < objects + OBJECTS; object++) {
        object->is_open = false;
        cede_wg_add(object->gate, 1);
        for (int i = 0; i < WAITERS_EACH; i++) start_task(&object->waiters, wait_at_own_gate, object);
    }
    EVENTUALLY(arrived == OBJECTS * WAITERS_EACH);
    for (int i = 0; i < OBJECTS; i++) {
        struct object *object = &objects[i * 7 % OBJECTS];
        object->is_open = true;
        cede_wg_done(object->gate);
        join_tasks(&object->waiters);
    }
}

TEST(each_wake_finds_its_own_waiters_in_a_crowded_bucket, .in_task = true)
{
    enum { CANDIDATES = 2 * OBJECTS << PARKING_BITS };
    cede_wg *candidates = calloc(CANDIDATES, sizeof *candidates);
    assert_non_null(candidates);
    int found = 0;
    for (int i = 0; i < CANDIDATES && found < OBJECTS; i++)
        if (is_in_first_bucket(&candidates[i])) objects[found++].gate = &candidates[i];
    assert_int_equal(found, OBJECTS);
    fill_and_drain_bucket();
    fill_and_drain_bucket();
    free(candidates);
}
