/* cede shares the process's signals with the program. */
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "tests/reports.h"
#include "tests/storm.h"

static atomic_int received;

static void count_signal(int number)
{
    (void)number;
    received++;
}

static void install(int number, struct sigaction action)
{
    assert_int_equal(sigaction(number, &action, NULL), 0);
}

static timer_t start_timer(int number, struct itimerspec when)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    assert_int_equal(timer_settime(timer, 0, &when, NULL), 0);
    return timer;
}

/* ---- A SIGURG that is not cede's ---- */

static atomic_int last_code;

static void count_signal_with_info(int number, siginfo_t *info, void *context)
{
    last_code = context ? info->si_code : INT32_MAX;
    count_signal(number);
}

/* They go one at a time, since the kernel merges signals of one number that are pending together. */
static void expect_arrival(int total, int code)
{
    EVENTUALLY(received >= total);
    assert_int_equal(received, total);
    assert_int_equal(last_code, code);
}

TEST(an_earlier_handler_sees_every_real_sigurg_and_no_other, .also_movable = true, .env = SHORT_SLICE)
{
    install(SIGURG, (struct sigaction){.sa_sigaction = count_signal_with_info, .sa_flags = SA_SIGINFO});
    struct spinners *spinners = spinners_start(4);
    block_signal(SIGURG); /* so that they land among cede's own, on the threads that run tasks */
    int sent = 0;
    while (sent < 30 || !often_preempted()) {
        assert_int_equal(kill(getpid(), SIGURG), 0);
        expect_arrival(++sent, SI_USER);
        assert_int_equal(sigqueue(getpid(), SIGURG, (union sigval){0}), 0);
        expect_arrival(++sent, SI_QUEUE);
        timer_t timer = start_timer(SIGURG, (struct itimerspec){.it_value.tv_nsec = 1});
        expect_arrival(++sent, SI_TIMER);
        timer_delete(timer);
    }
    spinners_stop(spinners);
    assert_int_equal(received, sent);
}

static atomic_int raised;

static void compute_and_raise(uint64_t *random)
{
    hold_cpu_state(random);
    assert_int_equal(raise(SIGURG), 0);
    raised++;
}

TEST(an_earlier_handler_sees_each_sigurg_that_a_task_raises, .env = SHORT_SLICE)
{
    install(SIGURG, (struct sigaction){.sa_handler = count_signal});
    storm_until(compute_and_raise, often_preempted);
    assert_int_equal(received, raised);
}

TEST(a_real_sigurg_with_no_handler_does_nothing, .env = SHORT_SLICE)
{
    storm_until(compute_and_raise, often_preempted);
}

/* ---- The program takes away what preemption needs ---- */

static void expect_no_starvation_and_one_report(const char *part)
{
    struct spinners *spinners = spinners_start(cede_maxprocs(0) + 2);
    expect_one_report(part);
    for (int i = 0; i < 3; i++) spinners_await_progress(spinners);
    spinners_stop(spinners);
    expect_one_report(part);
}

TEST(a_replaced_handler_is_reported_and_starves_nobody, .also_movable = true, .in_task = true, .env = SHORT_SLICE)
{
    install(SIGURG, (struct sigaction){.sa_handler = count_signal});
    expect_no_starvation_and_one_report("SIGURG handler");
}

TEST(an_ignored_handler_is_reported_and_starves_nobody, .also_movable = true, .in_task = true, .env = SHORT_SLICE)
{
    install(SIGURG, (struct sigaction){.sa_handler = SIG_IGN});
    expect_no_starvation_and_one_report("SIGURG handler");
}

static atomic_bool stop;

/* A stack of the task's own must still be there after preemptions. Where it left none, cede may put its own back. */
static void compute_with_alternate_stack(void *setting)
{
    const stack_t *wanted = setting;
    stack_t found;
    assert_int_equal(sigaltstack(wanted, NULL), 0);
    for (uint64_t random = 0; !stop;) hold_cpu_state(&random);
    assert_int_equal(sigaltstack(NULL, &found), 0);
    if (wanted->ss_sp) assert_ptr_equal(found.ss_sp, wanted->ss_sp);
}

static void expect_to_survive_alternate_stack(stack_t setting)
{
    cede_wg running = {0};
    start_task(&running, compute_with_alternate_stack, &setting);
    expect_no_starvation_and_one_report("alternate signal stack");
    stop = true;
    join_tasks(&running);
}

TEST(a_replaced_alternate_stack_is_reported_and_starves_nobody, .env = SHORT_SLICE)
{
    static char memory[256 * 1024];
    expect_to_survive_alternate_stack((stack_t){.ss_sp = memory, .ss_size = sizeof memory});
}

TEST(a_disabled_alternate_stack_is_reported_and_starves_nobody, .env = SHORT_SLICE)
{
    expect_to_survive_alternate_stack((stack_t){.ss_flags = SS_DISABLE});
}

/* ---- A profiler ---- */

/* Long enough for SIGURG to land in it often. */
static void take_sample(int number)
{
    uint64_t random = (uint64_t)received;
    hold_cpu_state(&random);
    count_signal(number);
}

static bool often_sampled_and_switched(void)
{
    /* The tasks have their mask by now, and from here on the samples go to them. */
    block_signal(SIGPROF);
    return received >= 100 && often_switched();
}

static void expect_same_results_under_profiler(int flags)
{
    install(SIGPROF, (struct sigaction){.sa_handler = take_sample, .sa_flags = SA_RESTART | flags});
    struct timespec period = {.tv_nsec = CEDE_MS};
    timer_t timer = start_timer(SIGPROF, (struct itimerspec){period, period});
    storm_until(hold_cpu_state, often_sampled_and_switched);
    timer_delete(timer);
}

TEST(a_profiler_changes_no_result, .also_movable = true, .env = SHORT_SLICE)
{
    expect_same_results_under_profiler(0);
}

TEST(a_profiler_on_the_alternate_stack_changes_no_result, .also_movable = true, .env = SHORT_SLICE)
{
    expect_same_results_under_profiler(SA_ONSTACK);
}

/* ---- Masks ---- */

static void check_first_user_s_mask(uint64_t *random)
{
    hold_cpu_state(random);
    if (random_below(random, 200) == 0) wait_somehow(random);
    assert_true(signal_is_blocked(SIGUSR1));
    assert_false(signal_is_blocked(SIGUSR2));
    assert_false(signal_is_blocked(SIGURG));
}

TEST(tasks_have_the_first_user_s_mask_with_sigurg_open, .also_movable = true, .env = SHORT_SLICE)
{
    block_signal(SIGUSR1);
    block_signal(SIGURG);
    storm_until(check_first_user_s_mask, often_preempted);
}

/* Whether a signal for the process stays pending, because no thread takes it. */
static bool signal_finds_no_thread(void)
{
    int before = received;
    assert_int_equal(kill(getpid(), SIGUSR1), 0);
    raw_sleep(20 * CEDE_MS);
    return received == before;
}

TEST(an_idle_runtime_runs_no_handler_of_the_program_s, .env = SHORT_SLICE)
{
    install(SIGUSR1, (struct sigaction){.sa_handler = count_signal});
    storm_until(hold_cpu_state, often_preempted);
    block_signal(SIGUSR1);
    EVENTUALLY(signal_finds_no_thread());
}
