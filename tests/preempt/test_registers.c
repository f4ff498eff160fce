/* The state of the CPU is the task's own, across preemptions and across waits. */
#include <fenv.h>

#include "tests/storm.h"

TEST(every_register_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(hold_cpu_state, often_switched);
}

TEST(every_register_survives_beside_a_sleeper, .also_movable = true, .in_task = true, .env = SHORT_SLICE)
{
    storm_until(hold_cpu_state, often_switched);
}

/* Both types, since they may use units with separate modes. The signs tell the four modes apart. */
struct quotients {
    double narrow[3];
    long double wide[3];
};

static __attribute__((noinline)) void divide(volatile struct quotients *out)
{
    static const volatile int divisors[] = {3, -3, 10};
    for (size_t i = 0; i < COUNT_OF(divisors); i++) {
        out->narrow[i] = 1.0 / divisors[i];
        out->wide[i] = 1.0L / divisors[i];
    }
}

static void keep_rounding_mode(uint64_t *random, storm_round *meanwhile)
{
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    int mode = modes[random_below(random, COUNT_OF(modes))];
    struct quotients before, after;
    assert_int_equal(fesetround(mode), 0);
    divide(&before);
    meanwhile(random);
    divide(&after);
    assert_int_equal(fegetround(), mode);
    for (size_t i = 0; i < COUNT_OF(before.narrow); i++)
        assert_true(before.narrow[i] == after.narrow[i] && before.wide[i] == after.wide[i]);
}

static void count_up(uint64_t *random)
{
    for (int i = 0; i < 20000; i++) random_next(random);
}

static void round_while_computing(uint64_t *random)
{
    keep_rounding_mode(random, count_up);
}

TEST(the_rounding_mode_survives_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(round_while_computing, often_switched);
}

static void round_while_waiting(uint64_t *random)
{
    keep_rounding_mode(random, wait_somehow);
}

TEST(the_rounding_mode_travels_across_waits, .env = SHORT_SLICE)
{
    storm_until(round_while_waiting, often_moved);
}

static void end_rounding_upward(void *unused)
{
    (void)unused;
    assert_int_equal(fegetround(), FE_TONEAREST);
    assert_int_equal(fesetround(FE_UPWARD), 0);
}

TEST(a_task_leaves_its_rounding_mode_to_no_other)
{
    cede_wg running = {0};
    for (int i = 0; i < 100; i++) start_task(&running, end_rounding_upward, NULL);
    join_tasks(&running);
}
