/* A task's signal mask and locale are its own, and it starts with its starter's. */
#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/scenes.h"
#include "tests/storm.h"

static sigset_t set_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return set;
}

static void block_only(int number)
{
    sigset_t set = set_of(number);
    assert_int_equal(sigprocmask(SIG_SETMASK, &set, NULL), 0);
}

static const int choices[] = {0, SIGUSR1, SIGUSR2, SIGTERM};

static void expect_only_blocked(int number)
{
    for (size_t i = 1; i < COUNT_OF(choices); i++)
        assert_int_equal(signal_is_blocked(choices[i]), choices[i] == number);
}

static void expect_mask_in_task(void *number)
{
    expect_only_blocked((int)(intptr_t)number);
    cede_sleep(CEDE_US);
    expect_only_blocked((int)(intptr_t)number);
}

static void expect_tasks_to_inherit(intptr_t number)
{
    cede_wg running = {0};
    for (int i = 0; i < 3; i++) start_task(&running, expect_mask_in_task, (void *)number);
    join_tasks(&running);
}

/* ---- Masks ---- */

static storm_round *meanwhile;

static void keep_mask(uint64_t *random)
{
    int number = choices[random_below(random, COUNT_OF(choices))];
    block_only(number);
    for (int i = 0; i < 3; i++) {
        meanwhile(random);
        expect_only_blocked(number);
    }
}

TEST(a_mask_travels_across_waits, .env = SHORT_SLICE)
{
    meanwhile = wait_somehow;
    storm_until(keep_mask, often_moved);
}

TEST(a_mask_travels_across_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    meanwhile = hold_cpu_state;
    storm_until(keep_mask, often_switched);
}

static void inherit_each_mask(void)
{
    for (size_t i = 0; i < 2 * COUNT_OF(choices); i++) {
        block_only(choices[i % COUNT_OF(choices)]);
        expect_tasks_to_inherit(choices[i % COUNT_OF(choices)]);
    }
}

TEST(a_task_inherits_the_mask_of_a_thread_or_a_task, .also_movable = true)
{
    inherit_each_mask();
    run_in_task(inherit_each_mask);
}

static int tell_whether_blocked(void *unused)
{
    (void)unused;
    return signal_is_blocked(SIGUSR1) ? -EDOM : -EINVAL;
}

TEST(a_group_s_task_inherits_the_mask_and_gives_its_result, .in_task = true)
{
    block_only(SIGUSR1);
    cede_group *group = cede_group_new(NULL);
    assert_int_equal(cede_group_go(group, tell_whether_blocked, NULL, CEDE_FOREVER), 0);
    assert_int_equal(cede_group_wait(group, patient_deadline()), -EDOM);
    cede_group_free(group);
}

static void expect_runtime_s_signals_open(void)
{
    static const int open[] = {SIGURG, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(open); i++) assert_false(signal_is_blocked(open[i]));
    assert_true(signal_is_blocked(SIGINT));
}

TEST(sigurg_and_the_fault_signals_are_open_in_a_new_task, .procs = 1)
{
    sigset_t all;
    sigfillset(&all);
    assert_int_equal(pthread_sigmask(SIG_SETMASK, &all, NULL), 0);
    run_in_task(expect_runtime_s_signals_open);
    block_only(SIGINT);
    block_signal(SIGSEGV);
    block_signal(SIGURG);
    run_in_task(expect_runtime_s_signals_open);
}

static void block_and_end(void *unused)
{
    (void)unused;
    block_only(SIGUSR1);
}

TEST(a_task_that_ends_leaves_no_mask_behind, .procs = 1, .in_task = true)
{
    cede_wg running = {0};
    for (int i = 0; i < 10; i++) {
        start_task(&running, block_and_end, NULL);
        start_task(&running, expect_mask_in_task, NULL);
    }
    join_tasks(&running);
    expect_only_blocked(0);
}

static void sleep_often(void *stop)
{
    while (!*(atomic_bool *)stop) cede_sleep(20 * CEDE_US);
}

static void do_nothing(int number)
{
    (void)number;
}

static bool sigterm_stays_pending(void)
{
    sigset_t pending;
    assert_int_equal(kill(getpid(), SIGTERM), 0);
    cede_sleep(50 * CEDE_MS);
    assert_int_equal(sigpending(&pending), 0);
    return sigismember(&pending, SIGTERM);
}

TEST(a_signal_that_is_blocked_after_the_first_use_waits_for_sigwait)
{
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    block_only(SIGTERM);
    assert_int_equal(sigaction(SIGTERM, &(struct sigaction){.sa_handler = do_nothing}, NULL), 0);
    EVENTUALLY(sigterm_stays_pending()); /* the first task's thread has gone idle */
    assert_int_equal(sigaction(SIGTERM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL), 0);
    atomic_bool stop = false;
    cede_wg running = {0};
    for (int i = 0; i < 8; i++) start_task(&running, sleep_often, &stop);
    sigset_t term = set_of(SIGTERM);
    for (int i = 0, number; i < 200; i++) {
        cede_sleep(100 * CEDE_US);
        assert_int_equal(kill(getpid(), SIGTERM), 0);
        cede_sleep(100 * CEDE_US);
        assert_int_equal(sigwait(&term, &number), 0);
    }
    stop = true;
    join_tasks(&running);
}

static void block_in_handler(int number)
{
    (void)number;
    block_only(SIGUSR2);
}

TEST(a_mask_that_a_handler_s_return_or_a_jump_restores_is_the_task_s, .in_task = true)
{
    assert_int_equal(sigaction(SIGHUP, &(struct sigaction){.sa_handler = block_in_handler}, NULL), 0);
    assert_int_equal(raise(SIGHUP), 0);
    expect_tasks_to_inherit(0);
    static sigjmp_buf before;
    if (!sigsetjmp(before, true)) {
        block_only(SIGUSR1);
        expect_tasks_to_inherit(SIGUSR1);
        siglongjmp(before, 1);
    }
    expect_tasks_to_inherit(0);
    expect_only_blocked(0);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

TEST(the_old_calls_change_the_task_s_mask_too, .in_task = true)
{
    sighold(SIGUSR1);
    expect_tasks_to_inherit(SIGUSR1);
    sigrelse(SIGUSR1);
    expect_tasks_to_inherit(0);
    sigblock(1 << (SIGUSR2 - 1));
    expect_tasks_to_inherit(SIGUSR2);
    sigsetmask(0);
    expect_tasks_to_inherit(0);
}

enum { YIELDS = 20000 };

static atomic_int mask_calls;

static struct seccomp_notif_resp count_call(const struct seccomp_data *call)
{
    (void)call;
    mask_calls++;
    return GO_AHEAD;
}

static void yield_often(void *unused)
{
    (void)unused;
    for (int i = 0; i < YIELDS; i++) cede_yield();
}

TEST(a_switch_between_equal_masks_makes_no_system_call, .procs = 1, .env = ENDLESS_SLICE)
{
    intercept_system_call(SYS_rt_sigprocmask, count_call);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    block_only(SIGTERM);
    cede_wg running = {0};
    for (int i = 0; i < 3; i++) start_task(&running, yield_often, NULL);
    join_tasks(&running);
    assert_in_range(mask_calls, 1, YIELDS / 10);
}

/* The hog has the only thread, so the new task cannot start even if the hog blocks for a moment and loses its P. */
TEST(a_dump_names_the_function_of_a_new_task_with_a_mask, .procs = 1,
     .env = "CEDE_DEBUG=asyncpreemptoff=1 CEDE_MAXTHREADS=1")
{
    start_named("hog", spin_for_ever, NULL);
    await_arrivals(1);
    block_only(SIGUSR1);
    assert_int_equal(cede_go(return_at_once, NULL), 0);
    assert_contains(dump_now(), "its function is return_at_once");
}

/* ---- Locales ---- */

static locale_t new_utf8_locale(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!locale) test_skip("the locale C.UTF-8");
    return locale;
}

static locale_t locales[2];

static void keep_locale(uint64_t *random)
{
    bool is_utf8 = random_below(random, 2);
    uselocale(locales[is_utf8]);
    meanwhile(random);
    assert_ptr_equal(uselocale(NULL), locales[is_utf8]);
    assert_int_equal(MB_CUR_MAX > 1, is_utf8);
}

static void keep_locales_across(storm_round *round, bool (*enough)(void))
{
    locales[false] = LC_GLOBAL_LOCALE;
    locales[true] = new_utf8_locale();
    meanwhile = round;
    storm_until(keep_locale, enough);
}

TEST(a_locale_travels_across_waits, .env = SHORT_SLICE)
{
    keep_locales_across(wait_somehow, often_moved);
}

TEST(a_locale_travels_across_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    keep_locales_across(hold_cpu_state, often_preempted);
}

static void expect_utf8(void *is_expected)
{
    cede_sleep(CEDE_MS);
    assert_int_equal(MB_CUR_MAX > 1, is_expected != NULL);
}

static void pass_on_locale(void)
{
    cede_wg running = {0};
    locale_t locale = new_utf8_locale();
    uselocale(locale);
    start_task(&running, expect_utf8, locale);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(locale);
    start_task(&running, expect_utf8, NULL);
    join_tasks(&running);
}

TEST(a_task_inherits_a_locale_that_its_starter_then_frees, .env = "MALLOC_PERTURB_=165")
{
    pass_on_locale();
    run_in_task(pass_on_locale);
}

static void use_locale_and_end(void *locale)
{
    uselocale(locale);
}

TEST(a_task_that_ends_leaves_no_locale_behind, .procs = 1, .in_task = true)
{
    locale_t locale = new_utf8_locale();
    assert_int_equal(cede_run(use_locale_and_end, locale), 0);
    assert_ptr_equal(uselocale(NULL), LC_GLOBAL_LOCALE);
    freelocale(locale);
}

/* ---- Ending the thread ---- */

TEST(pthread_exit_in_a_task_aborts, .in_task = true, .dies_by = SIGABRT, .prints = "cede: pthread_exit: a task has no")
{
    pthread_exit(NULL);
}

TEST(thrd_exit_in_a_task_aborts, .in_task = true, .dies_by = SIGABRT, .prints = "cede: thrd_exit: a task has no")
{
    thrd_exit(0);
}

TEST(cancelling_a_task_s_thread_aborts, .in_task = true, .dies_by = SIGABRT, .prints = "pthread_cancel: it ended")
{
    test_not_under(ASAN, "clean stack frames after a jump inside glibc, which ASan does not see");
    pthread_cancel(pthread_self());
    pthread_testcancel();
}
