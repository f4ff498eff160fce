/* The scheduler: queues, stealing, the number of Ps, idleness and the thread limit. */
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/reports.h"
#include "tests/support.h"

/* main, sysmon and the spawner. */
enum { THREADS_BESIDE_MS = 3, MOST_SPARE_MS = 2 };

static cede_wg tasks;
static atomic_int ran;
static atomic_bool stop;

/* ---- Queues ---- */

TEST(an_idle_p_steals_from_one_that_never_gives_way, .procs = 2, .in_task = true,
     .env = "CEDE_DEBUG=asyncpreemptoff=1 CEDE_SLICE=1h")
{
    /* One task alone sits in the run-next slot, and the largest batch overflows a local queue. */
    static const int batches[] = {1, 2, 100, 5000};
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        ran = 0;
        for (int started = 0; started < batches[i]; started++) start_task(&tasks, count_one, &ran);
        while (ran < batches[i]) continue;
    }
    assert_true(read_stats().steals > 0);
}

struct range {
    int64_t from, to, sum;
};

static void sum_by_halves(void *arg)
{
    struct range *range = arg;
    if (range->to - range->from == 1) {
        range->sum = range->from;
        return;
    }
    int64_t middle = (range->from + range->to) / 2;
    struct range halves[] = {{range->from, middle, 0}, {middle, range->to, 0}};
    cede_wg both = {0};
    for (int i = 0; i < 2; i++) start_task(&both, sum_by_halves, &halves[i]);
    join_tasks(&both);
    range->sum = halves[0].sum + halves[1].sum;
}

TEST(fork_and_join_runs_every_task_once_on_any_number_of_ps, .procs = 1, .env = "CEDE_SLICE=100us")
{
    for (int procs = 1; procs <= 16; procs *= 2) {
        cede_maxprocs(procs);
        struct range all = {0, 10000, 0};
        assert_int_equal(cede_run(sum_by_halves, &all), 0);
        assert_int_equal(all.sum, 10000 * 9999 / 2);
    }
}

static int yielders, turns_taken;

static void take_turns(void *unused)
{
    (void)unused;
    for (ran++; ran < yielders;) cede_yield();
    for (int round = 0; round < 20; round++) {
        int own_turn = turns_taken++;
        cede_yield();
        if (round > 0 && round < 18) assert_int_equal(turns_taken - own_turn, yielders);
    }
}

TEST(yield_goes_behind_every_other_task, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    for (yielders = 1; yielders <= 125; yielders *= 5) {
        ran = 0;
        for (int i = 0; i < yielders; i++) start_task(&tasks, take_turns, NULL);
        join_tasks(&tasks);
    }
}

static void yield_until_stopped(void *unused)
{
    (void)unused;
    for (bool counted = false; !stop; counted = true) {
        if (!counted) ran++;
        cede_yield();
    }
}

TEST(more_yielders_than_a_local_queue_holds_all_run)
{
    for (int i = 0; i < 2000; i++) start_task(&tasks, yield_until_stopped, NULL);
    EVENTUALLY(ran == 2000);
    stop = true;
    join_tasks(&tasks);
}

/* ---- The number of Ps ---- */

TEST(maxprocs_returns_the_number_before_and_refuses_bad_ones, .procs = 2)
{
    static const int bad[] = {-1, INT_MIN, CEDE_MAX_PROCS + 1, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(cede_maxprocs(bad[i]), -EINVAL);
    assert_int_equal(cede_maxprocs(0), 2);
    assert_int_equal(cede_maxprocs(3), 2);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    assert_int_equal(cede_maxprocs(CEDE_MAX_PROCS), 3);
    assert_int_equal(read_stats().procs, CEDE_MAX_PROCS);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    assert_int_equal(cede_maxprocs(1), CEDE_MAX_PROCS);
    assert_int_equal(cede_maxprocs(0), 1);
}

static void hold_a_p_until_stopped(void *unused)
{
    (void)unused;
    for (ran++; !stop;) sched_yield();
}

TEST(each_new_p_runs_one_more_task, .procs = 1, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    for (int i = 0; i < 5; i++) start_task(&tasks, hold_a_p_until_stopped, NULL);
    for (int procs = 1; procs <= 4; procs++) {
        cede_maxprocs(procs);
        EVENTUALLY(ran >= procs);
        cede_sleep(15 * CEDE_MS);
        assert_int_equal(ran, procs);
    }
    stop = true;
    join_tasks(&tasks);
}

static int count_that_progress(const struct spinners *spinners)
{
    uint64_t before[] = {spinner_rounds(spinners, 0), spinner_rounds(spinners, 1), spinner_rounds(spinners, 2)};
    cede_sleep(50 * CEDE_MS);
    int count = 0;
    for (int i = 0; i < 3; i++) count += spinner_rounds(spinners, i) != before[i];
    return count;
}

TEST(tight_loops_on_surplus_ps_are_preempted, .procs = 3, .also_movable = true, .env = "CEDE_SLICE=1h")
{
    struct spinners *spinners = spinners_start(3);
    spinners_await_progress(spinners);
    assert_int_equal(cede_maxprocs(1), 3);
    EVENTUALLY(read_stats().preemptions >= 2 && count_that_progress(spinners) == 1);
    assert_int_equal(cede_maxprocs(3), 1);
    spinners_await_progress(spinners);
    spinners_stop(spinners);
}

static void sleep_on_a_p_of_its_own(void *unused)
{
    (void)unused;
    for (ran++; ran < 4;) sched_yield();
    cede_sleep(50 * CEDE_MS);
}

TEST(timers_outlive_their_ps, .procs = 4, .env = "CEDE_SLICE=1h")
{
    for (int i = 0; i < 4; i++) start_task(&tasks, sleep_on_a_p_of_its_own, NULL);
    EVENTUALLY(ran == 4);
    cede_sleep(5 * CEDE_MS);
    cede_maxprocs(1);
    join_tasks(&tasks);
}

enum { WORKERS = 24, STEPS = 200 };

static void work_and_resize(void *index)
{
    static cede_mutex mutex;
    uint64_t seed = (uintptr_t)index;
    for (int step = 0; step < STEPS; step++) {
        uint64_t luck = random_below(&seed, 20);
        if (luck == 0)
            assert_in_range(cede_maxprocs(1 + (int)random_below(&seed, 6)), 1, 6);
        else if (luck < 3)
            compute_for(100 * CEDE_US);
        else if (luck < 10)
            cede_sleep((int64_t)random_below(&seed, 200 * CEDE_US));
        else
            cede_yield();
        cede_mutex_lock(&mutex);
        start_task(&tasks, count_one, &ran);
        cede_mutex_unlock(&mutex);
    }
}

TEST(no_task_is_lost_while_the_number_of_ps_keeps_changing, .procs = 2, .also_movable = true, .env = "CEDE_SLICE=100us")
{
    struct crowd crowd = {.kind = CROWD_MIXED};
    for (intptr_t i = 0; i < WORKERS; i++) {
        if (i < 4)
            crowd_start(&crowd, work_and_resize, (void *)i);
        else
            start_task(&tasks, work_and_resize, (void *)i);
    }
    crowd_join(&crowd);
    join_tasks(&tasks);
    assert_int_equal(ran, WORKERS * STEPS);
    EVENTUALLY(read_stats().tasks == 0);
}

/* ---- Idleness ---- */

static void sleep_for_an_hour(void *unused)
{
    (void)unused;
    cede_sleep(3600 * CEDE_SEC);
}

/* The one switch allowed is this thread's own sleep. */
static bool stays_quiet(void)
{
    struct rusage before, after;
    int64_t cpu_before = process_cpu_ns();
    getrusage(RUSAGE_SELF, &before);
    usleep(300000);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw <= 1 && process_cpu_ns() - cpu_before < CEDE_MS;
}

static void hold_a_thread_until_stopped(void *unused)
{
    (void)unused;
    for (ran++; !stop;) usleep(20000);
}

TEST(an_idle_runtime_sheds_its_threads_and_uses_no_cpu, .procs = 2)
{
    assert_int_equal(cede_go(sleep_for_an_hour, NULL), 0);
    for (int i = 0; i < 12; i++) start_task(&tasks, hold_a_thread_until_stopped, NULL);
    EVENTUALLY(ran == 12);
    assert_true(read_stats().threads >= THREADS_BESIDE_MS + 12);
    stop = true;
    join_tasks(&tasks);

    EVENTUALLY(status_field("Threads") <= THREADS_BESIDE_MS + MOST_SPARE_MS);
    EVENTUALLY(stays_quiet());
    assert_int_equal(read_stats().threads, status_field("Threads"));

    stop = false;
    for (int i = 0; i < 12; i++) start_task(&tasks, hold_a_thread_until_stopped, NULL);
    EVENTUALLY(ran == 24);
}

/* A wake-up lost as the last M goes to sleep would hang one of these. */
TEST(work_that_arrives_as_the_runtime_goes_idle_is_run)
{
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        for (int64_t until = random_deadline(&seed); cede_now() < until;) continue;
        assert_int_equal(cede_run(count_one, &ran), 0);
    }
    assert_int_equal(ran, 2000);
}

/* ---- Too few threads ---- */

static void block_for_a_while(void *counter)
{
    usleep(40000);
    count_one(counter);
}

TEST(at_the_thread_limit_tasks_wait_and_one_line_says_why, .env = "CEDE_MAXTHREADS=8")
{
    enum { BLOCKERS = 24 };
    for (int i = 0; i < BLOCKERS; i++) start_task(&tasks, block_for_a_while, &ran);
    while (cede_wg_wait(&tasks, cede_now() + CEDE_MS) != 0)
        assert_in_range(status_field("Threads"), 1, THREADS_BESIDE_MS + 8);
    assert_int_equal(ran, BLOCKERS);
    expect_one_report("CEDE_MAXTHREADS");
}

static void compute_then_count(void *counter)
{
    compute_for(10 * CEDE_MS);
    cede_sleep(CEDE_MS);
    count_one(counter);
}

TEST(one_thread_is_enough_for_tasks_that_end, .also_movable = true, .env = "CEDE_MAXTHREADS=1 CEDE_SLICE=1ms")
{
    for (int i = 0; i < 6; i++) start_task(&tasks, compute_then_count, &ran);
    join_tasks(&tasks);
    assert_int_equal(ran, 6);
    assert_in_range(status_field("Threads"), 1, THREADS_BESIDE_MS + 1);
}

static void count_own_run(void *count)
{
    ++*(int *)count;
}

TEST(a_yield_goes_behind_new_tasks_when_the_slice_ends_too, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    for (int round = 0, count = 0; round < 10; round++, count = 0) {
        cede_preempt_off();
        for (int i = 0; i <= round % 3; i++) assert_int_equal(cede_go(count_own_run, &count), 0);
        for (int64_t until = cede_after(13 * CEDE_MS); cede_now() < until;) continue;
        cede_preempt_on();
        cede_yield();
        assert_int_equal(count, round % 3 + 1);
    }
}
