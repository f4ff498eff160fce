#include "tests/callers.h"

#include <stdlib.h>
#include <unistd.h>

struct call {
    cede_fn *fn;
    void *arg;
};

static struct call *new_call(cede_fn *fn, void *arg)
{
    struct call *call = malloc(sizeof *call);
    assert_non_null(call);
    *call = (struct call){fn, arg};
    return call;
}

static void call_locked(void *arg)
{
    struct call *call = arg;
    assert_int_equal(cede_lock_thread(), 0);
    pid_t thread = gettid();
    call->fn(call->arg);
    assert_int_equal(gettid(), thread);
    assert_int_equal(cede_unlock_thread(), 0);
    free(call);
}

void run_as_each_caller(void (*body)(void))
{
    body();
    run_in_task(body);
    assert_int_equal(cede_run(call_locked, new_call(call_body, &body)), 0);
}

void crowd_start_varied(struct crowd *crowd, cede_fn *fn, void *arg)
{
    if (crowd->started % 3 == 1)
        crowd_start(crowd, call_locked, new_call(fn, arg));
    else
        crowd_start(crowd, fn, arg);
}

void start_until_it_waits(cede_wg *wg, cede_fn *fn, void *arg)
{
    start_task(wg, fn, arg);
    cede_yield();
}

cede_chan *new_chan(size_t elem_size, size_t capacity)
{
    cede_chan *chan = cede_chan_new(elem_size, capacity);
    assert_non_null(chan);
    return chan;
}

cede_group *new_group(size_t limit, int64_t deadline)
{
    cede_group *group = cede_group_new(&(cede_group_opts){.limit = limit, .deadline = deadline});
    assert_non_null(group);
    return group;
}

void start_in_group(cede_group *group, cede_group_fn *fn, void *arg)
{
    assert_int_equal(cede_group_go_with(group, fn, arg, &(cede_opts){.movable = test_movable}, patient_deadline()), 0);
}

void finish_group(cede_group *group, int result)
{
    assert_int_equal(cede_group_wait(group, CEDE_FOREVER), result);
    cede_group_free(group);
}

int sleep_until_canceled(void *unused)
{
    (void)unused;
    assert_int_equal(cede_sleep_until(CEDE_FOREVER), -ECANCELED);
    return -ECANCELED;
}
