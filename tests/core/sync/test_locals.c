/* What each task has of its own: values, an id and a name. */
#include <stdatomic.h>
#include <string.h>

#include "tests/callers.h"

enum { OWNERS = 8, KEYS = 200 };

static cede_local plain[KEYS];

static void keep_own_values(void *unused)
{
    (void)unused;
    char mine[KEYS];
    for (int i = 0; i < KEYS; i++) {
        assert_null(cede_local_get(&plain[i]));
        assert_int_equal(cede_local_set(&plain[i], &plain), 0);
        assert_int_equal(cede_local_set(&plain[i], &mine[i]), 0);
        if (i % 40 == 0) cede_sleep(100 * CEDE_US);
    }
    for (int i = 0; i < KEYS; i++) assert_ptr_equal(cede_local_get(&plain[i]), &mine[i]);
}

/* Later rounds reuse the stacks and records of earlier ones. */
TEST(values_start_null_and_stay_with_their_owner, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    FOR_EACH_CROWD(crowd)
    {
        for (int round = 0; round < 3; round++) {
            for (int i = 0; i < OWNERS; i++) crowd_start_varied(&crowd, keep_own_values, NULL);
            crowd_join(&crowd);
        }
    }
    keep_own_values(NULL);
}

struct resource {
    uint64_t owner;
    atomic_int destroyed;
};

static void destroy_slowly(void *value)
{
    struct resource *resource = value;
    assert_int_equal(cede_task_id(), resource->owner);
    assert_int_equal(cede_sleep(CEDE_MS), 0);
    resource->destroyed++;
}

static cede_local kept = {.destroy = destroy_slowly}, cleared = {.destroy = destroy_slowly};
static struct resource replaced;

static void own_resource(void *arg)
{
    struct resource *resource = arg;
    resource->owner = cede_task_id();
    assert_int_equal(cede_local_set(&cleared, &replaced), 0);
    assert_int_equal(cede_local_set(&cleared, NULL), 0);
    assert_int_equal(cede_local_set(&kept, &replaced), 0);
    assert_int_equal(cede_local_set(&kept, resource), 0);
}

static int own_resource_in_group(void *resource)
{
    own_resource(resource);
    return 0;
}

TEST(only_the_last_value_is_destroyed_in_its_owner_before_a_join_returns)
{
    FOR_EACH_CROWD(crowd)
    {
        struct resource resources[OWNERS + 2] = {0};
        for (int i = 0; i < OWNERS; i++) crowd_start_varied(&crowd, own_resource, &resources[i]);
        crowd_join(&crowd);
        for (int i = 0; i < OWNERS; i++) assert_int_equal(resources[i].destroyed, 1);

        assert_int_equal(cede_run(own_resource, &resources[OWNERS]), 0);
        assert_int_equal(resources[OWNERS].destroyed, 1);

        cede_group *group = new_group(0, 0);
        start_in_group(group, own_resource_in_group, &resources[OWNERS + 1]);
        finish_group(group, 0);
        assert_int_equal(resources[OWNERS + 1].destroyed, 1);
    }
    assert_int_equal(replaced.destroyed, 0);
}

static void set_chained(void *resource)
{
    static cede_local chained = {.destroy = own_resource};
    assert_int_equal(cede_local_set(&chained, resource), 0);
}

TEST(a_value_set_by_a_destructor_is_destroyed_too, .procs = 1)
{
    struct resource resource = {0};
    assert_int_equal(cede_run(set_chained, &resource), 0);
    assert_int_equal(resource.destroyed, 1);
}

TEST_EACH_CALLER(a_null_local_is_refused, .procs = 1)
{
    assert_int_equal(cede_local_set(NULL, &plain), -EINVAL);
    assert_null(cede_local_get(NULL));
}

static void note_id(void *id)
{
    *(uint64_t *)id = cede_task_id();
    cede_yield();
    assert_int_equal(cede_task_id(), *(uint64_t *)id);
}

TEST(no_id_is_zero_or_used_twice)
{
    static uint64_t ids[3000];
    cede_wg tasks = {0};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        start_task(&tasks, note_id, &ids[i]);
        if (i % 100 == 99) join_tasks(&tasks);
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_int_not_equal(ids[i], 0);
        for (size_t j = 0; j < i; j++) assert_true(ids[i] != ids[j]);
    }
    assert_int_equal(cede_task_id(), 0);
}

static void expect_name(void *name)
{
    cede_sleep(CEDE_MS);
    assert_string_equal(cede_task_name(), name);
}

TEST(a_name_is_copied_whole_and_is_empty_by_default)
{
    char expected[300] = "", name[sizeof expected];
    memset(expected, 'n', sizeof expected - 1);
    memcpy(name, expected, sizeof name);
    cede_wg task = {0};
    assert_int_equal(cede_wg_go_with(&task, expect_name, expected, &(cede_opts){.name = name}), 0);
    memset(name, 0, sizeof name);
    join_tasks(&task);
    assert_int_equal(cede_run(expect_name, ""), 0);
    expect_name("");
}
