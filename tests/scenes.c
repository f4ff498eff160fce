#include "tests/scenes.h"
#include "tests/tenants.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_int arrivals;

void start_named(const char *name, cede_fn *fn, void *arg)
{
    assert_int_equal(cede_go_with(fn, arg, &(cede_opts){.name = name, .movable = test_movable}), 0);
}

void run_named(const char *name, cede_fn *fn, void *arg)
{
    cede_wg task = {0};
    assert_int_equal(cede_wg_go_with(&task, fn, arg, &(cede_opts){.name = name, .movable = test_movable}), 0);
    assert_int_equal(cede_wg_wait(&task, CEDE_FOREVER), 0);
}

NAMED void spin_for_ever(void *unused)
{
    (void)unused;
    atomic_fetch_add(&arrivals, 1);
    for (volatile unsigned rounds = 0;;) rounds++;
}

NAMED void spin_below(void *unused)
{
    spin_for_ever(unused);
    KEEP_FRAME();
}

void spin_in_section(void *unused)
{
    cede_preempt_off();
    spin_for_ever(unused);
}

NAMED void yield_for_ever(void *unused)
{
    (void)unused;
    for (arrive();;) cede_yield();
}

NAMED void park_for_ever(void *unused)
{
    (void)unused;
    cede_wg never = {0};
    cede_wg_add(&never, 1);
    arrive();
    cede_wg_wait(&never, CEDE_FOREVER);
    abort();
}

void arrive(void)
{
    atomic_fetch_add(&arrivals, 1);
}

void await_arrivals(int count)
{
    EVENTUALLY(arrivals >= count);
}

struct child play(void (*scene)(void *), void *arg, const char *env)
{
    return child_call(scene, arg, (struct child_options){.env = env});
}

static int spin_in_group(void *unused)
{
    spin_for_ever(unused);
    return 0;
}

void start_throttled_group(void)
{
    cede_group *group = NEW_GROUP(.name = HOSTILE_NAME, .weight = 7, .cpu_limit = 0.002);
    start_in(group, 1, spin_in_group, NULL);
    EVENTUALLY(cede_group_cpu_time(group) >= CEDE_MS);
    EVENTUALLY(read_stats().queued_global == 1);
    cede_sleep(2 * CEDE_MS);
}
