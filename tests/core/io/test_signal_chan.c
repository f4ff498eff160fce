/* Signals as channels. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/callers.h"
#include "tests/io_support.h"
#include "tests/reports.h"

static const int both[] = {SIGUSR1, SIGUSR2};

static cede_chan *catch_signals(const int *signals, size_t n)
{
    cede_chan *chan = cede_signal_new(signals, n);
    assert_non_null(chan);
    return chan;
}

static void send_signal(int signal)
{
    OK(kill(getpid(), signal));
}

static int next_signal(cede_chan *chan)
{
    int signal = 0;
    assert_int_equal(cede_chan_recv(chan, &signal, patient_deadline()), 0);
    return signal;
}

static void expect_each_in_turn(void)
{
    const int signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGTERM, SIGRTMIN + 1};
    cede_chan *chan = catch_signals(signals, COUNT_OF(signals));
    assert_int_equal(cede_chan_recv(chan, NULL, cede_after(BRIEFLY)), -ETIMEDOUT);
    for (size_t i = 0; i < 4 * COUNT_OF(signals); i++) {
        send_signal(signals[i % COUNT_OF(signals)]);
        assert_int_equal(next_signal(chan), signals[i % COUNT_OF(signals)]);
    }
    assert_int_equal(cede_timer_reset(chan, CEDE_FOREVER), -EINVAL);
    cede_chan_free(chan);
}

TEST(a_signal_arrives_as_its_number)
{
    run_as_each_caller(expect_each_in_turn);
}

static void block(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
}

TEST(a_blocked_signal_arrives_even_if_it_came_first)
{
    block(SIGUSR1);
    send_signal(SIGUSR1);
    cede_chan *chan = catch_signals(both, 2);
    assert_int_equal(next_signal(chan), SIGUSR1);
    for (int i = 0; i < 20; i++) {
        cede_sleep(100 * CEDE_US);
        send_signal(both[i % 2]);
        assert_int_equal(next_signal(chan), both[i % 2]);
    }
    cede_chan_free(chan);
}

TEST(every_channel_for_a_signal_gets_it_and_no_other)
{
    cede_chan *first = catch_signals(both, 2), *second = catch_signals(both, 1);
    send_signal(SIGUSR2);
    assert_int_equal(next_signal(first), SIGUSR2);
    send_signal(SIGUSR1);
    assert_int_equal(next_signal(first), SIGUSR1);
    assert_int_equal(next_signal(second), SIGUSR1);
    cede_chan_free(first);
    send_signal(SIGUSR1);
    assert_int_equal(next_signal(second), SIGUSR1);
    cede_chan_free(second);
}

TEST(repeats_merge_and_do_not_crowd_out_another_kind)
{
    cede_chan *unread = catch_signals(both, 2), *read = catch_signals(both, 2);
    for (int i = 0; i <= 10; i++) {
        send_signal(both[i / 10]);
        assert_int_equal(next_signal(read), both[i / 10]);
    }
    assert_int_equal(next_signal(unread), SIGUSR1);
    assert_int_equal(next_signal(unread), SIGUSR2);
    assert_int_equal(cede_chan_len(unread), 0);
    cede_chan_free(unread);
    cede_chan_free(read);
}

static atomic_int handled;

static void count_signal(int signal)
{
    (void)signal;
    handled++;
}

TEST_ANYWHERE(freeing_the_last_channel_restores_the_handler)
{
    handled = 0;
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL));
    cede_chan *chan = catch_signals(both, 1);
    cede_chan_free(cede_chan_ref(chan));
    OK(raise(SIGUSR1));
    assert_int_equal(next_signal(chan), SIGUSR1);
    assert_int_equal(handled, 0);
    cede_chan_free(chan);
    OK(raise(SIGUSR1));
    EVENTUALLY(handled == 1);
}

TEST(freeing_it_restores_the_default_action_and_ends_its_task, .dies_by = SIGUSR2, .prints = "freed")
{
    cede_chan_free(catch_signals(both, 2));
    EVENTUALLY(read_stats().tasks == 0);
    fputs("freed\n", stderr);
    raise(SIGUSR2);
}

TEST(a_handler_that_the_program_sets_later_stays)
{
    cede_chan *chan = catch_signals(both, 1);
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL));
    cede_chan_free(chan);
    OK(raise(SIGUSR1));
    EVENTUALLY(handled == 1);
}

TEST(the_child_of_a_fork_has_the_action_from_before)
{
    cede_chan *chan = catch_signals(both, 1);
    pid_t pid = OK(fork());
    if (!pid) _exit(raise(SIGUSR1));
    int status;
    assert_int_equal(cede_wait_child(pid, &status, patient_deadline()), 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
    assert_int_equal(cede_chan_len(chan), 0);
    cede_chan_free(chan);
}

TEST(waiting_for_a_signal_is_no_deadlock, .procs = 1)
{
    cede_chan *chan = catch_signals(&(int){SIGALRM}, 1);
    ualarm(400000, 0);
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_FOREVER), 0);
    cede_chan_free(chan);
}

static int catch_until_canceled(void *made)
{
    *(cede_chan * _Atomic *)made = catch_signals(both, 1);
    return cede_chan_recv(*(cede_chan * _Atomic *)made, NULL, CEDE_FOREVER);
}

TEST(a_channel_outlasts_the_canceled_task_that_made_it)
{
    cede_chan *_Atomic chan = NULL;
    cede_group *group = new_group(0, 0);
    start_in_group(group, catch_until_canceled, &chan);
    EVENTUALLY(atomic_load(&chan));
    cede_group_cancel(group);
    finish_group(group, -ECANCELED);
    send_signal(SIGUSR1);
    assert_int_equal(next_signal(chan), SIGUSR1);
    cede_chan_free(chan);
}

static void catch_and_free(void *signal)
{
    for (int i = 0; i < 50; i++) {
        cede_chan *chan = catch_signals(signal, 1);
        send_signal(*(int *)signal);
        assert_int_equal(next_signal(chan), *(int *)signal);
        cede_chan_free(chan);
    }
}

TEST(channels_come_and_go_at_once)
{
    FOR_EACH_CROWD(crowd)
    {
        for (size_t i = 0; i < COUNT_OF(both); i++) crowd_start_varied(&crowd, catch_and_free, (void *)&both[i]);
        crowd_join(&crowd);
    }
}

TEST(a_bad_list_is_refused_with_the_reason_and_catches_nothing, .procs = 1, .dies_by = SIGUSR1, .prints = "is empty")
{
    static const struct {
        int signal;
        const char *report;
    } bad[] = {{0, "signal 0 does not exist"},         {65, "signal 65 does not exist"},
               {SIGKILL, "signal 9 cannot be caught"}, {SIGSTOP, "signal 19 cannot be caught"},
               {SIGSEGV, "signal 11 reports a fault"}, {SIGURG, "is SIGURG"}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_null(cede_signal_new((int[]){SIGUSR1, bad[i].signal}, 2));
        expect_one_report(bad[i].report);
    }
    assert_null(cede_signal_new(both, 0));
    assert_null(cede_signal_new(NULL, 1));
    raise(SIGUSR1);
}
