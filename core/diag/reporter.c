/* The reporter: a thread that exists only when schedtrace, hogreport or CEDE_TRACE asks for it. It may block on a full
 * pipe or a slow disk without holding up the runtime. */
#include <string.h>

#include "core/base/settings.h"
#include "core/diag/inspect.h"

#define STACK_SIZE ((size_t)256 << 10)
#define DRAIN_PERIOD (10 * CEDE_MS)
#define FINISH_WAIT (5 * CEDE_SEC)

enum { RUNNING, FINISHING, FINISHED };

static bool is_running;
static atomic_uint state;

/* Says whether it is time, and moves *due on if so. A period of 0 never comes. */
static bool is_time(int64_t *due, int64_t period, int64_t now)
{
    if (!period) *due = CEDE_FOREVER;
    if (!period || now < *due) return false;
    *due = now + period - (now - *due) % period;
    return true;
}

static void *reporter_main(void *unused)
{
    os_thread_name("cede-reporter");
    int64_t began = os_now(), next_line = began, next_look = began, next_drain = began;
    int64_t look_period = settings.hog_report ? max64(settings.hog_report / 8, CEDE_MS) : 0;
    for (int64_t now = began; LOAD_ACQUIRE(state) == RUNNING; now = os_now()) {
        if (is_time(&next_line, settings.sched_trace, now)) schedtrace_print(now - began);
        if (is_time(&next_look, look_period, now)) hogs_look(now);
        if (is_time(&next_drain, TRACING ? DRAIN_PERIOD : 0, now)) trace_drain();
        os_futex_wait(&state, RUNNING, min64(next_line, min64(next_look, next_drain)));
    }
    trace_close();
    STORE_RELEASE(state, FINISHED);
    os_futex_wake(&state);
    for (;;) thread_pause(3600 * CEDE_SEC); /* it is still counted among the runtime's threads */
    return unused;
}

bool reporter_is_running(void)
{
    return is_running;
}

__attribute__((destructor)) void reporter_finish(void)
{
    unsigned running = RUNNING;
    if (!TRACING || sched.forked) return;
    if (atomic_compare_exchange_strong(&state, &running, FINISHING)) os_futex_wake(&state);
    for (int64_t until = os_now() + FINISH_WAIT; LOAD_ACQUIRE(state) == FINISHING;)
        if (!os_futex_wait(&state, FINISHING, until)) break;
}

void diag_start(size_t tls_size)
{
    static bool started;
    if (started) return;
    started = true;
    crash_handlers_install();
    trace_open();
    if (!settings.sched_trace && !settings.hog_report && !TRACING) return;
    int error = os_thread_start(reporter_main, NULL, STACK_SIZE + tls_size);
    is_running = !error;
    if (!error) return;
    POKE(sched.tracing, false);
    report("cannot start a thread for CEDE_TRACE and CEDE_DEBUG's reports (%s); going on without",
           strerrordesc_np(-error));
}
