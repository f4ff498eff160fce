/* A lock of the C library's that records its owner keeps the task on its thread, and no other lock does. */
#include <stdatomic.h>
#include <stdio.h>
#include <threads.h>
#include <unistd.h>

#include "tests/storm.h"

enum { HOLDERS = 24 };

/* Each holder has a lock of its own. */
union any_lock {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    pthread_spinlock_t spin;
    mtx_t mtx;
    FILE *file;
};

enum form { WAITING, TRYING, TIMED, CLOCKED, FORMS };

static const struct timespec far_off = {.tv_sec = INT32_MAX};

static void init_mutex(union any_lock *lock, int type, int robustness, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    assert_int_equal(pthread_mutex_init(&lock->mutex, &attributes), 0);
}

static int take_mutex(union any_lock *lock, enum form form)
{
    if (form == WAITING) return pthread_mutex_lock(&lock->mutex);
    if (form == TRYING) return pthread_mutex_trylock(&lock->mutex);
    if (form == TIMED) return pthread_mutex_timedlock(&lock->mutex, &far_off);
    return pthread_mutex_clocklock(&lock->mutex, CLOCK_REALTIME, &far_off);
}

static int take_to_read(union any_lock *lock, enum form form)
{
    if (form == WAITING) return pthread_rwlock_rdlock(&lock->rwlock);
    if (form == TRYING) return pthread_rwlock_tryrdlock(&lock->rwlock);
    if (form == TIMED) return pthread_rwlock_timedrdlock(&lock->rwlock, &far_off);
    return pthread_rwlock_clockrdlock(&lock->rwlock, CLOCK_REALTIME, &far_off);
}

static int take_to_write(union any_lock *lock, enum form form)
{
    if (form == WAITING) return pthread_rwlock_wrlock(&lock->rwlock);
    if (form == TRYING) return pthread_rwlock_trywrlock(&lock->rwlock);
    if (form == TIMED) return pthread_rwlock_timedwrlock(&lock->rwlock, &far_off);
    return pthread_rwlock_clockwrlock(&lock->rwlock, CLOCK_REALTIME, &far_off);
}

static int take_mtx(union any_lock *lock, enum form form)
{
    if (form == WAITING) return mtx_lock(&lock->mtx);
    return form == TRYING ? mtx_trylock(&lock->mtx) : mtx_timedlock(&lock->mtx, &far_off);
}

static int take_spin(union any_lock *lock, enum form form)
{
    return form == TRYING ? pthread_spin_trylock(&lock->spin) : pthread_spin_lock(&lock->spin);
}

static int take_file(union any_lock *lock, enum form form)
{
    if (form == TRYING) return ftrylockfile(lock->file);
    flockfile(lock->file);
    return 0;
}

static int drop_mutex(union any_lock *lock)
{
    return pthread_mutex_unlock(&lock->mutex);
}

static int drop_rwlock(union any_lock *lock)
{
    return pthread_rwlock_unlock(&lock->rwlock);
}

static int drop_mtx(union any_lock *lock)
{
    return mtx_unlock(&lock->mtx);
}

static int drop_spin(union any_lock *lock)
{
    return pthread_spin_unlock(&lock->spin);
}

static int drop_file(union any_lock *lock)
{
    funlockfile(lock->file);
    return 0;
}

static union any_lock locks[HOLDERS];
static int (*take)(union any_lock *, enum form), (*drop)(union any_lock *);

#define FOR_EACH_LOCK(lock) for (union any_lock * (lock) = locks; (lock) < locks + HOLDERS; (lock)++)

static struct meeting {
    atomic_int arrived;
    pid_t threads[HOLDERS];
    cede_wg over;
} meetings[2];

/* Says whether the task came back on its thread. */
static bool attend(struct meeting *meeting, union any_lock *lock)
{
    pid_t before = gettid();
    meeting->arrived++;
    join_tasks(&meeting->over);
    pid_t after = meeting->threads[lock - locks] = gettid();
    meeting->arrived--;
    return after == before;
}

/* Says whether each holder came back on a thread of its own. */
static bool chair(struct meeting *meeting)
{
    EVENTUALLY(meeting->arrived == HOLDERS);
    cede_sleep(5 * CEDE_MS); /* for the last to park */
    cede_wg_done(&meeting->over);
    EVENTUALLY(!meeting->arrived);
    int shared = 0;
    for (int i = 0; i < HOLDERS; i++)
        for (int j = 0; j < i; j++) shared += meeting->threads[i] == meeting->threads[j];
    return !shared;
}

static enum form form_in_use;
static atomic_int moved;

static void wait_with_and_without(void *lock)
{
    assert_int_equal(take(lock, form_in_use), 0);
    moved += !attend(&meetings[0], lock);
    assert_int_equal(drop(lock), 0);
    attend(&meetings[1], lock);
}

static void expect_meetings(bool first_pins, cede_fn *holder)
{
    cede_wg holders = {0};
    moved = 0;
    for (size_t i = 0; i < COUNT_OF(meetings); i++) cede_wg_add(&meetings[i].over, 1);
    FOR_EACH_LOCK(lock) start_task(&holders, holder, lock);
    assert_int_equal(chair(&meetings[0]), first_pins);
    assert_false(chair(&meetings[1]));
    join_tasks(&holders);
    if (first_pins) assert_int_equal(moved, 0);
}

static void expect_pinning(bool pins, int (*take_one)(union any_lock *, enum form), int (*drop_one)(union any_lock *))
{
    take = take_one;
    drop = drop_one;
    for (form_in_use = 0; form_in_use < FORMS; form_in_use++) expect_meetings(pins, wait_with_and_without);
}

static void expect_of_mutexes(bool pins, int type, int robustness, int protocol)
{
    FOR_EACH_LOCK(lock) init_mutex(lock, type, robustness, protocol);
    expect_pinning(pins, take_mutex, drop_mutex);
}

TEST(a_mutex_pins_only_if_it_records_its_owner)
{
    expect_of_mutexes(true, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    expect_of_mutexes(true, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    expect_of_mutexes(false, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    expect_of_mutexes(false, PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
}

#define OWNER_FUTEXES "robust and priority-inheriting futexes"

TEST(a_robust_or_inheriting_mutex_pins)
{
    test_needs_native(OWNER_FUTEXES);
    expect_of_mutexes(true, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE);
    expect_of_mutexes(true, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT);
}

TEST(a_write_lock_pins_and_a_read_lock_does_not)
{
    FOR_EACH_LOCK(lock) assert_int_equal(pthread_rwlock_init(&lock->rwlock, NULL), 0);
    expect_pinning(true, take_to_write, drop_rwlock);
    expect_pinning(false, take_to_read, drop_rwlock);
}

TEST(a_c11_mutex_pins_only_if_it_is_recursive)
{
    FOR_EACH_LOCK(lock) assert_int_equal(mtx_init(&lock->mtx, mtx_timed | mtx_recursive), thrd_success);
    expect_pinning(true, take_mtx, drop_mtx);
    FOR_EACH_LOCK(lock) assert_int_equal(mtx_init(&lock->mtx, mtx_timed), thrd_success);
    expect_pinning(false, take_mtx, drop_mtx);
}

TEST(a_spin_lock_does_not_pin)
{
    FOR_EACH_LOCK(lock) assert_int_equal(pthread_spin_init(&lock->spin, PTHREAD_PROCESS_PRIVATE), 0);
    expect_pinning(false, take_spin, drop_spin);
}

TEST(a_locked_stream_pins)
{
    FOR_EACH_LOCK(lock) assert_non_null(lock->file = fopen("/dev/null", "w"));
    expect_pinning(true, take_file, drop_file);
}

/* None of these may change the count. */
static int take_then_fail(union any_lock *lock, enum form form)
{
    pthread_mutex_t unheld = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    int error = take_mutex(lock, form);
    assert_int_not_equal(take_mutex(lock, form), 0);
    assert_int_equal(pthread_mutex_unlock(&unheld), EPERM);
    assert_int_equal(cede_unlock_thread(), -EPERM);
    return error;
}

TEST(a_call_that_fails_neither_pins_nor_unpins)
{
    FOR_EACH_LOCK(lock) init_mutex(lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    expect_pinning(true, take_then_fail, drop_mutex);
}

static void take_and_end(void *lock)
{
    assert_int_equal(take_mutex(lock, WAITING), 0);
}

static void expect_busy(void *lock)
{
    assert_int_equal(take_mutex(lock, TRYING), EBUSY);
}

TEST(a_task_that_ends_with_a_recursive_mutex_leaves_it_to_no_other, .procs = 1, .in_task = true)
{
    init_mutex(locks, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    assert_int_equal(cede_run(take_and_end, locks), 0);
    for (int i = 0; i < HOLDERS; i++) assert_int_equal(cede_run(expect_busy, locks), 0);
}

TEST(a_task_that_ends_with_a_robust_mutex_is_a_dead_owner, .in_task = true)
{
    test_needs_native(OWNER_FUTEXES);
    init_mutex(locks, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE);
    assert_int_equal(cede_run(take_and_end, locks), 0);
    assert_int_equal(take_mutex(locks, WAITING), EOWNERDEAD);
    assert_int_equal(pthread_mutex_consistent(&locks->mutex), 0);
    for (int i = 0; i < HOLDERS; i++) cede_sleep(CEDE_US);
    assert_int_equal(drop_mutex(locks), 0);
}

static void compute_with_lock(uint64_t *random)
{
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    assert_int_equal(pthread_mutex_lock(&mutex), 0);
    hold_cpu_state(random);
    assert_int_equal(pthread_mutex_unlock(&mutex), 0);
    hold_cpu_state(random);
}

TEST(a_preempted_holder_keeps_its_thread, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(compute_with_lock, often_preempted);
}

/* ---- Once ---- */

static cede_local own_lock;

static void attend_first_meeting(void)
{
    moved += !attend(&meetings[0], cede_local_get(&own_lock));
}

static void wait_inside_once_and_after(void *lock)
{
    assert_int_equal(cede_local_set(&own_lock, lock), 0);
    static pthread_once_t controls[HOLDERS];
    ptrdiff_t index = (union any_lock *)lock - locks;
    if (index % 2)
        assert_int_equal(pthread_once(&controls[index], attend_first_meeting), 0);
    else
        call_once(&(once_flag)ONCE_FLAG_INIT, attend_first_meeting);
    attend(&meetings[1], lock);
}

TEST(a_function_that_is_called_once_pins)
{
    expect_meetings(true, wait_inside_once_and_after);
}
