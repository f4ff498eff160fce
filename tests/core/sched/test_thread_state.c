/* Between two waiting calls a default task is a thread: it has its own thread state, and its system calls run whole. */
#include <poll.h>
#include <unistd.h>

#include "tests/storm.h"

static _Thread_local volatile uint64_t thread_local_mark;

static void keep_thread_local(uint64_t *random)
{
    pid_t thread = gettid();
    uint64_t mark = thread_local_mark = random_next(random);
    hold_cpu_state(random);
    assert_int_equal(thread_local_mark, mark);
    assert_int_equal(gettid(), thread);
}

TEST(thread_locals_survive_preemption, .env = SHORT_SLICE)
{
    storm_until(keep_thread_local, often_preempted);
}

TEST(thread_locals_survive_beside_a_sleeper, .in_task = true, .env = SHORT_SLICE)
{
    storm_until(keep_thread_local, often_preempted);
}

static pthread_key_t key;

static void keep_key(uint64_t *random)
{
    assert_int_equal(pthread_setspecific(key, random), 0);
    hold_cpu_state(random);
    assert_ptr_equal(pthread_getspecific(key), random);
}

TEST(pthread_keys_survive_preemption, .env = SHORT_SLICE)
{
    assert_int_equal(pthread_key_create(&key, NULL), 0);
    storm_until(keep_key, often_preempted);
}

/* ---- Locks that know their owner ---- */

static volatile uint64_t guarded;

static void read_guarded(uint64_t *random)
{
    uint64_t before = guarded;
    hold_cpu_state(random);
    assert_int_equal(guarded, before);
}

static void write_guarded(uint64_t *random)
{
    uint64_t mark = guarded = random_next(random);
    hold_cpu_state(random);
    assert_int_equal(guarded, mark);
}

/* Without this, all but one task would sleep on the lock, and leave nobody to preempt that one for. */
static void work_unlocked(uint64_t *random)
{
    for (int i = 0; i < 3; i++) hold_cpu_state(random);
}

static void lock_recursively(uint64_t *random)
{
    static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    assert_int_equal(pthread_mutex_lock(&mutex), 0);
    write_guarded(random);
    assert_int_equal(pthread_mutex_trylock(&mutex), 0);
    assert_int_equal(pthread_mutex_unlock(&mutex), 0);
    assert_int_equal(pthread_mutex_unlock(&mutex), 0);
    work_unlocked(random);
}

TEST(a_recursive_mutex_keeps_its_owner, .env = SHORT_SLICE)
{
    storm_until(lock_recursively, often_preempted);
}

static void lock_with_checks(uint64_t *random)
{
    static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    assert_int_equal(pthread_mutex_unlock(&mutex), EPERM);
    assert_int_equal(pthread_mutex_lock(&mutex), 0);
    write_guarded(random);
    assert_int_equal(pthread_mutex_lock(&mutex), EDEADLK);
    assert_int_equal(pthread_mutex_unlock(&mutex), 0);
    work_unlocked(random);
}

TEST(an_error_checking_mutex_keeps_its_owner, .env = SHORT_SLICE)
{
    storm_until(lock_with_checks, often_preempted);
}

static void read_or_write(uint64_t *random)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    if (random_below(random, 2)) {
        assert_int_equal(pthread_rwlock_rdlock(&lock), 0);
        read_guarded(random);
    } else {
        assert_int_equal(pthread_rwlock_wrlock(&lock), 0);
        write_guarded(random);
        assert_int_equal(pthread_rwlock_rdlock(&lock), EDEADLK);
    }
    assert_int_equal(pthread_rwlock_unlock(&lock), 0);
    work_unlocked(random);
}

TEST(a_read_write_lock_keeps_its_owner, .env = SHORT_SLICE)
{
    storm_until(read_or_write, often_preempted);
}

/* ---- System calls ---- */

static void (*system_call)(void);

static void compute_then_call(uint64_t *random)
{
    for (uint64_t left = random_below(random, 16); left; left--) hold_cpu_state(random);
    system_call();
}

/* The callers are always default tasks. In the movable run they share their threads with movable spinners, for which
 * signals are sent at once: one that came late would hit a caller. */
static void alternate_computing_with(void (*call)(void))
{
    struct spinners *spinners = spinners_start(test_movable ? 3 : 0);
    test_movable = false;
    system_call = call;
    storm_until(compute_then_call, often_kept_thread);
    spinners_stop(spinners);
}

static void call_nanosleep(void)
{
    raw_sleep(CEDE_US);
}

TEST(nanosleep_is_never_interrupted, .also_movable = true, .env = SHORT_SLICE)
{
    alternate_computing_with(call_nanosleep);
}

TEST(nanosleep_is_never_interrupted_beside_a_sleeper, .also_movable = true, .in_task = true, .env = SHORT_SLICE)
{
    alternate_computing_with(call_nanosleep);
}

static int pipe_ends[2];

/* Even a poll that does not sleep fails if a signal is pending. */
static void call_poll(void)
{
    struct pollfd silent = {.fd = pipe_ends[0], .events = POLLIN};
    for (int i = 0; i < 200; i++) assert_int_equal(poll(&silent, 1, 0), 0);
    assert_int_equal(ppoll(&silent, 1, &(struct timespec){.tv_nsec = CEDE_US}, NULL), 0);
}

TEST(poll_is_never_interrupted, .also_movable = true, .env = SHORT_SLICE)
{
    assert_int_equal(pipe(pipe_ends), 0);
    alternate_computing_with(call_poll);
}

static void call_write(void)
{
    static char several_pipefuls[256 * 1024];
    assert_int_equal(write(pipe_ends[1], several_pipefuls, sizeof several_pipefuls), sizeof several_pipefuls);
}

static void drain_pipe(void *unused)
{
    (void)unused;
    static char buffer[64 * 1024];
    while (read(pipe_ends[0], buffer, sizeof buffer) > 0) continue;
}

TEST(a_large_pipe_write_is_never_cut_short, .also_movable = true, .env = SHORT_SLICE)
{
    assert_int_equal(pipe(pipe_ends), 0);
    struct crowd reader = {.kind = CROWD_OF_THREADS};
    crowd_start(&reader, drain_pipe, NULL);
    alternate_computing_with(call_write);
    close(pipe_ends[1]);
    crowd_join(&reader);
}
