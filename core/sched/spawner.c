/* Creating a thread takes malloc's and the loader's locks, which a queued thread may hold, so neither sysmon nor an M
 * with a P may do it. It also means that no M inherits what a task changed on its thread. */
#include "core/sched/spawner.h"

#include <string.h>

#include "core/base/chores.h"
#include "core/base/settings.h"
#include "core/sched/observers.h"
#include "core/sched/placement.h"
#include "core/sched/sched.h"
#include "core/sched/thread.h"

#define RETRY (20 * CEDE_MS)
/* For the scheduler, the program's signal handlers while it runs, and thread-local destructors. */
#define THREAD_STACK ((size_t)256 << 10)

enum { MANY_QUEUED = 4 };

static size_t m_stack_size;
static atomic_int thread_id;
static void *(*_Atomic helper_main)(void *);
static atomic_bool has_helper;
static bool is_called = true; /* under the scheduler's lock; it looks once as it starts */

int spawner_thread(void)
{
    return load_relaxed(thread_id);
}

static bool more_ms_are_wanted(void)
{
    /* One is kept ahead of need. So is a second while an idle P may need it, or queued threads may hold up creation. */
    int wanted = p_count(P_NEEDS_M) + 1 + (p_count(P_IDLE) > 1 || sched.shares.queued_threads >= MANY_QUEUED);
    return m_count_free() + m_count(M_STARTING) < wanted && m_count_all() < settings.max_threads;
}

bool spawner_must_be_woken(void)
{
    if (is_called) return false;
    is_called = more_ms_are_wanted();
    if (!is_called && !m_count(M_STARTING)) sched.creation_is_stuck = false;
    return is_called;
}

/* False if it must try again later. */
static bool create_wanted_ms(void)
{
    for (;;) {
        int error = m_reserve() ? 0 : -ENOMEM;
        sched_lock();
        bool wanted = is_called = more_ms_are_wanted();
        struct m *m = wanted && !error ? m_new() : NULL;
        if (!wanted) sched.creation_failed = false;
        sched.has_changed = true;
        sched_unlock();
        if (!wanted) return true;
        if (m) error = os_thread_start(m_main, m, m_stack_size);
        if (error) REPORT_ONCE("tasks wait for a thread: cannot create another (%s)", strerrordesc_np(-error));
        sched_lock();
        sched.creation_failed = error;
        sched.has_changed = true;
        if (error && m) m_set_state(m, M_UNUSED);
        sched_unlock();
        if (error) return false;
    }
}

void spawner_request_helper(void *(*main)(void *))
{
    if (!load_relaxed(helper_main) && !atomic_exchange(&helper_main, main)) chores_wake();
}

bool spawner_has_helper(void)
{
    return load_relaxed(has_helper);
}

/* False if it must try again later. */
static bool create_helper(void)
{
    if (!load_relaxed(helper_main) || spawner_has_helper()) return true;
    int error = os_thread_start(load_relaxed(helper_main), NULL, m_stack_size);
    if (error) REPORT_ONCE("cede_on_cancel's functions wait: cannot create a thread (%s)", strerrordesc_np(-error));
    store_relaxed(has_helper, !error);
    return !error;
}

static void *spawner_main(void *unused)
{
    os_thread_name("cede-spawner");
    placement_join();
    store_relaxed(thread_id, os_thread_id());
    for (;;) {
        unsigned wakes = chores_count_wakes();
        bool is_done = create_wanted_ms();
        is_done &= create_helper();
        is_done &= placement_follow();
        is_done &= report_write_posted();
        observers.do_chores();
        int64_t now = os_now();
        int64_t next_trim = min64(fibers_trim(now), tasks_trim(now));
        chores_sleep(wakes, min64(next_trim, is_done ? CEDE_FOREVER : now + RETRY));
    }
    return unused;
}

int spawner_start(size_t tls_size)
{
    m_stack_size = THREAD_STACK + os_signal_stack_size() + tls_size;
    return os_thread_start(spawner_main, NULL, THREAD_STACK + tls_size);
}
