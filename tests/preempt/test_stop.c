/* cede_stoppable: where a call is abandoned, where it is not, and what is put back. */
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/storm.h"
#include "tests/tenants.h"

static atomic_int arrived, steps_done;
static cede_group *group;

static int call_stoppably(void *fn)
{
    return cede_stoppable(*(cede_group_fn **)fn, NULL);
}

static void cancel_after_arrival(cede_group_fn *task, void *arg, int expected)
{
    group = NEW_GROUP(0);
    arrived = 0;
    start_in(group, 1, task, arg);
    EVENTUALLY(arrived);
    cede_group_cancel(group);
    assert_int_equal(cede_group_wait(group, patient_deadline()), expected);
    cede_group_free(group);
}

static void expect_to_be_stopped(cede_group_fn *fn)
{
    cancel_after_arrival(call_stoppably, &fn, -ECANCELED);
}

static int loop_for_ever(void *unused)
{
    for (arrived = 1; arrived;) continue;
    return unused != NULL;
}

static int return_42(void *unused)
{
    return unused ? 0 : 42;
}

TEST(a_call_that_is_not_canceled_returns_its_result, .in_task = true)
{
    assert_int_equal(cede_stoppable(return_42, NULL), 42);
    assert_int_equal(cede_stoppable(NULL, NULL), -EINVAL);
}

TEST(on_a_plain_thread_it_is_a_plain_call, .procs = 1)
{
    assert_int_equal(cede_stoppable(return_42, NULL), 42);
}

TEST(a_tight_loop_is_stopped, .also_movable = true)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    expect_to_be_stopped(loop_for_ever);
}

TEST(a_loop_is_stopped_after_root_has_been_dropped, .procs = 1)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    drop_root_after_start();
    expect_to_be_stopped(loop_for_ever);
}

TEST(a_spent_budget_stops_loops_that_are_queued_too)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    group = NEW_GROUP(.cpu_budget = 100 * CEDE_MS, .weight = 10);
    start_in(group, 8, call_stoppably, &(cede_group_fn *){loop_for_ever});
    assert_int_equal(cede_group_wait(group, patient_deadline()), -CEDE_EBUDGET);
}

#define LOOP_AROUND(name, statement)                                                                                   \
    static int loop_around_##name(void *unused)                                                                        \
    {                                                                                                                  \
        for (arrived = 1; arrived;) (void)(statement);                                                                 \
        return unused != NULL;                                                                                         \
    }

LOOP_AROUND(checkpoint, cede_checkpoint())
LOOP_AROUND(yield, cede_yield())
LOOP_AROUND(sleep, cede_sleep(CEDE_SEC))
LOOP_AROUND(select, cede_select(NULL, 0, CEDE_FOREVER))
LOOP_AROUND(poll, cede_poll(NULL, 0, CEDE_FOREVER))
LOOP_AROUND(read, cede_read(-1, &(char){0}, 1, CEDE_FOREVER))

TEST(without_signals_a_call_ends_at_its_next_cede_call, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    cede_group_fn *loops[] = {loop_around_checkpoint, loop_around_yield, loop_around_sleep,
                              loop_around_select,     loop_around_poll,  loop_around_read};
    for (size_t i = 0; i < COUNT_OF(loops); i++) expect_to_be_stopped(loops[i]);
}

/* ---- Where it may not be stopped ---- */

/* Long enough for several signals, in the task's own code, and with cede calls between. */
static void outlast_cancellation(void)
{
    for (arrived = 1; cede_chan_recv(cede_group_cancel_chan(group), NULL, CEDE_NOWAIT) != -EPIPE;) continue;
    for (int64_t until = thread_cpu_ns() + 30 * CEDE_MS; thread_cpu_ns() < until;) {
        for (volatile int i = 0; i < 100000; i++) continue;
        cede_chan_recv(cede_group_cancel_chan(group), NULL, CEDE_NOWAIT);
    }
    steps_done++;
}

static int compare_slowly(const void *a, const void *b)
{
    outlast_cancellation();
    return a != b && steps_done < 0;
}

static int stay_in_callback(void *unused)
{
    qsort((int[]){2, 1}, 2, sizeof(int), compare_slowly);
    return loop_around_checkpoint(unused);
}

static void call_slowly(void *unused)
{
    outlast_cancellation();
    assert_null(unused);
}

static int stay_in_cedes_callback(void *unused)
{
    cede_once once = {0};
    cede_once_do(&once, call_slowly, NULL);
    return loop_around_checkpoint(unused);
}

static int stay_under_lock(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    outlast_cancellation();
    pthread_mutex_unlock(&mutex);
    return loop_around_checkpoint(unused);
}

static int stay_in_shield(void *unused)
{
    cede_shield_begin();
    outlast_cancellation();
    cede_shield_end();
    return loop_around_checkpoint(unused);
}

TEST(a_callback_a_lock_or_a_shield_puts_the_stop_off)
{
    test_not_under(TSAN, "lock calls that cede can count");
    cede_group_fn *stays[] = {stay_in_callback, stay_in_cedes_callback, stay_under_lock, stay_in_shield};
    for (int i = 0; i < (int)COUNT_OF(stays); i++) {
        steps_done = 0;
        expect_to_be_stopped(stays[i]);
        assert_true(steps_done > 0);
    }
}

static int allocate_and_print(void *unused)
{
    static FILE *file;
    static void *volatile block;
    int own_steps = test_emulator() ? 10000 : 300; /* there the calls above take far longer */
    if (!file) file = fopen("/dev/null", "w");
    for (arrived = 1; arrived;) {
        cede_shield_begin();
        free(block);
        block = malloc(5000);
        cede_shield_end();
        (void)fprintf(file, "%p %f\n", block, 0.5);
        free(strdup("too short to leak much"));
        for (volatile int i = 0; i < own_steps; i++) continue;
    }
    return unused != NULL;
}

TEST(malloc_and_stdio_work_after_many_stops, .procs = 2)
{
    test_not_under(ASAN | TSAN, GLIBC_MALLOC);
    for (int i = 0; i < 60; i++) expect_to_be_stopped(allocate_and_print);
    assert_int_equal(fflush(NULL), 0);
}

/* ---- What is put back ---- */

static atomic_int outer_hook_calls, inner_hook_calls;

static int change_everything(void *unused)
{
    cede_preempt_off();
    cede_blocking_begin();
    cede_interruptible_begin();
    cede_lock_thread();
    cede_on_cancel(count_one, &inner_hook_calls);
    block_signal(SIGUSR1);
    fesetround(FE_UPWARD);
    return loop_for_ever(unused);
}

static int expect_everything_back(void *unused)
{
    cede_on_cancel(count_one, &outer_hook_calls);
    block_signal(SIGUSR2);
    errno = EDOM;
    assert_int_equal(cede_stoppable(change_everything, unused), -ECANCELED);
    assert_int_equal(errno, EDOM);
    assert_int_equal(outer_hook_calls, 1);
    assert_true(signal_is_blocked(SIGUSR2) && !signal_is_blocked(SIGUSR1) && !signal_is_blocked(SIGURG));
    assert_int_equal(fegetround(), FE_TONEAREST);
    assert_int_equal(cede_unlock_thread(), -EPERM);
    raw_sleep(10 * CEDE_MS); /* which would fail in an interruptible section */
    assert_int_equal(cede_stoppable(return_42, NULL), -ECANCELED);

    /* Only a task that can be preempted lets this one run. */
    struct spinners *other = spinners_start(cede_maxprocs(0));
    while (!spinner_rounds(other, 0)) continue;
    spinners_stop(other);
    return 0;
}

TEST(sections_the_hook_and_the_mask_go_back, .procs = 1)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    cancel_after_arrival(expect_everything_back, NULL, 0);
    assert_in_range(inner_hook_calls, 0, 1);
}

static int stop_inner_and_go_on(void *unused)
{
    assert_int_equal(cede_stoppable(loop_around_checkpoint, unused), -ECANCELED);
    return loop_around_checkpoint(unused);
}

TEST(nested_calls_are_stopped_from_the_inside_out)
{
    expect_to_be_stopped(stop_inner_and_go_on);
}
