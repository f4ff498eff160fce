#include "tests/storm.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "platform/testing.h"

/* A default task is preempted only on a kernel tick, and a movable one at the end of each slice. */
enum { STORM_TASKS = 5, WANTED_BY_DEFAULT = 40, WANTED_WHEN_MOVABLE = 300, WANTED_MOVES = 100 };

static struct {
    storm_round *round;
    atomic_int started, been_round;
    atomic_bool stop;
} storm;

static atomic_int moves;

static void repeat_round(void *unused)
{
    (void)unused;
    uint64_t random = (uint64_t)storm.started++;
    storm.round(&random);
    storm.been_round++;
    while (!storm.stop) storm.round(&random);
}

void storm_until(storm_round *round, bool (*enough)(void))
{
    cede_wg running = {0};
    storm.round = round;
    for (int i = 0; i < STORM_TASKS; i++) start_task(&running, repeat_round, NULL);
    EVENTUALLY(storm.been_round == STORM_TASKS);
    EVENTUALLY(enough());
    storm.stop = true;
    join_tasks(&running);
}

/* No task enters it under gVisor, where the backstop does its work. */
static uint64_t trampoline_entries(void)
{
    cede_stats stats = read_stats();
    return test_on_gvisor() ? stats.backstops : stats.kept_thread + stats.switched;
}

void await_trampoline_entries(uint64_t count)
{
    uint64_t wanted = trampoline_entries() + count;
    EVENTUALLY(trampoline_entries() >= wanted);
}

bool often_kept_thread(void)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    /* There a task that has blocked once runs on without a P, and is never counted again. */
    if (test_on_gvisor()) return process_cpu_ns() >= 500 * CEDE_MS;
    return read_stats().kept_thread >= WANTED_BY_DEFAULT;
}

bool often_preempted(void)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    return test_movable && !test_on_gvisor() ? trampoline_entries() >= WANTED_WHEN_MOVABLE : often_kept_thread();
}

bool often_switched(void)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    return test_movable && !test_on_gvisor() ? read_stats().switched >= WANTED_WHEN_MOVABLE : often_kept_thread();
}

void hold_cpu_state(uint64_t *random)
{
    const char *changed = cpu_hold_state(random_next(random));
    if (changed) fail_msg("%s changed", changed);
}

void raw_sleep(int64_t ns)
{
    assert_int_equal(nanosleep(&(struct timespec){ns / CEDE_SEC, ns % CEDE_SEC}, NULL), 0);
}

static void wait_in_sleep(void)
{
    assert_int_equal(cede_sleep(20 * CEDE_US), 0);
}

static void wait_for_mutex(void)
{
    static cede_mutex shared;
    cede_mutex_lock(&shared);
    cede_yield();
    cede_mutex_unlock(&shared);
}

static void send_nothing(void *chan)
{
    assert_int_equal(cede_chan_send(chan, NULL, CEDE_FOREVER), 0);
}

static void wait_for_channel(void)
{
    cede_chan *chan = cede_chan_new(0, 0);
    assert_int_equal(cede_chan_recv(chan, NULL, cede_now() + 10 * CEDE_US), -ETIMEDOUT);
    assert_int_equal(cede_go(send_nothing, chan), 0);
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_FOREVER), 0);
    cede_chan_free(chan);
}

static void wait_for_task(void)
{
    cede_wg wg = {0};
    start_task(&wg, return_at_once, NULL);
    assert_int_equal(cede_wg_wait(&wg, CEDE_FOREVER), 0);
}

static void wait_in_run(void)
{
    assert_int_equal(cede_run(return_at_once, NULL), 0);
}

void wait_somehow(uint64_t *random)
{
    static void (*const waits[])(void) = {cede_yield,       cede_checkpoint, wait_in_sleep, wait_for_mutex,
                                          wait_for_channel, wait_for_task,   wait_in_run};
    if (random_below(random, 16) == 0) {
        cede_blocking_begin();
        raw_sleep(CEDE_MS);
        cede_blocking_end();
    }
    pid_t before = gettid();
    waits[random_below(random, COUNT_OF(waits))]();
    moves += gettid() != before;
}

bool often_moved(void)
{
    return moves >= WANTED_MOVES;
}

void expect_turns_on_one_cpu(void)
{
    int64_t start = cede_now(), cpu_before = process_cpu_ns();
    await_trampoline_entries(50);
    int64_t cpu = process_cpu_ns() - cpu_before, elapsed = cede_now() - start;
    assert_in_range(cpu, 0, elapsed + elapsed / 4);
}

void block_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
}

bool signal_is_blocked(int number)
{
    sigset_t set;
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &set), 0);
    return sigismember(&set, number);
}
