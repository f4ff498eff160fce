/* The spawner creates every M, and keeps one ahead of need. Creating a thread takes malloc's and the loader's locks,
 * which a queued thread may hold, so neither sysmon nor an M with a P may do it. It also means that no M inherits
 * what a task changed on its thread. Between times the spawner trims the stack pools, and writes what others may not.
 */
#include <string.h>

#include "core/base/settings.h"
#include "core/diag/diag.h"

#define RETRY (20 * CEDE_MS)
/* For the scheduler, the program's signal handlers while it runs, and thread-local destructors. */
#define THREAD_STACK ((size_t)256 << 10)

enum { MANY_QUEUED = 4 };

static atomic_uint calls;
static size_t m_stack_size;

bool spawner_has_work(void)
{
    /* Where queued threads may hold up the next creation, one more is kept, for tasks that wake meanwhile. */
    int wanted = sched.unmanned_count + 1 + (sched.queued_threads >= MANY_QUEUED);
    return sched.free_ms < wanted && sched.ms < settings.max_threads && !sched.cannot_create_ms;
}

void spawner_wake(void)
{
    atomic_fetch_add(&calls, 1);
    os_futex_wake(&calls);
}

/* Says whether it must try again later. */
static bool create_needed_ms(void)
{
    sched_lock();
    bool failed_before = sched.cannot_create_ms;
    sched.cannot_create_ms = false;
    int error = 0;
    while (!error && spawner_has_work()) {
        sched.cannot_create_ms = failed_before; /* until this try shows otherwise */
        struct m *m = m_new();
        sched.creating_thread = os_thread_id();
        sched.creating_since = os_now();
        sched_unlock();
        error = m ? os_thread_start(m_main, m, m_stack_size) : -ENOMEM;
        if (error) REPORT_ONCE("tasks wait for a thread: cannot create another (%s)", strerrordesc_np(-error));
        sched_lock();
        sched.creating_thread = 0;
        sched.cannot_create_ms = failed_before = error;
        if (error && m) m_retire(m);
    }
    /* While a creation seemed stuck, work may have been queued that woke nobody; and sysmon may be asleep. */
    if (PEEK(sched.waiting) && !sched.unmanned && !PEEK(sched.searching)) procs_wake_one();
    sched_unlock();
    return error;
}

static void *spawner_main(void *unused)
{
    os_thread_name("cede-spawner");
    for (;;) {
        unsigned seen = atomic_load(&calls);
        bool must_retry = create_needed_ms();
        report_write_posted();
        deadlock_report_if_found();
        int64_t now = os_now();
        os_futex_wait(&calls, seen, min64(fibers_trim(now), must_retry ? now + RETRY : CEDE_FOREVER));
    }
    return unused;
}

int spawner_start(size_t tls_size)
{
    m_stack_size = THREAD_STACK + os_signal_stack_size() + tls_size;
    return os_thread_start(spawner_main, NULL, THREAD_STACK + tls_size);
}
