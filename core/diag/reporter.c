/* The reporter: a thread that exists only when schedtrace, hogreport, CEDE_TRACE or CEDE_PROFILE asks for it. It may
 * block on a full pipe or a slow disk without holding up the runtime. */
#include <string.h>

#include "core/base/settings.h"
#include "core/diag/crash.h"
#include "core/diag/deadlock.h"
#include "core/diag/hogs.h"
#include "core/diag/inspect.h"
#include "core/diag/profile_file.h"
#include "core/diag/reporter.h"
#include "core/diag/sampler.h"
#include "core/diag/schedtrace.h"
#include "core/diag/thread_check.h"
#include "core/diag/trace_file.h"
#include "core/sched/observers.h"
#include "core/sched/placement.h"
#include "core/sched/spawner.h"

#define STACK_SIZE ((size_t)256 << 10)
#define DRAIN_PERIOD (10 * CEDE_MS)
#define PROFILE_PERIOD (100 * CEDE_MS)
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
    placement_join();
    int64_t began = os_now(), next_line = began, next_look = began, next_drain = began, next_profile = began;
    int64_t look_period = settings.hog_report ? max64(settings.hog_report / 8, CEDE_MS) : 0;
    for (int64_t now = began; load_acquire(state) == RUNNING; now = os_now()) {
        if (is_time(&next_line, settings.sched_trace, now)) schedtrace_print(now - began);
        if (is_time(&next_look, look_period, now)) hogs_look(now);
        if (is_time(&next_drain, TRACING ? DRAIN_PERIOD : 0, now)) trace_drain();
        if (is_time(&next_profile, sampler_is_on() ? PROFILE_PERIOD : 0, now)) profile_drain(now);
        os_futex_wait(&state, RUNNING, min64(min64(next_line, next_look), min64(next_drain, next_profile)));
    }
    trace_close();
    profile_close();
    store_release(state, FINISHED);
    os_futex_wake(&state);
    for (;;) thread_pause(3600 * CEDE_SEC); /* it is still counted among the runtime's threads */
    return unused;
}

int runtime_helper_threads(void)
{
    return runtime_is_started() ? 2 + is_running + spawner_has_helper() : 0;
}

static bool has_file_open(void)
{
    return TRACING || sampler_is_on();
}

__attribute__((destructor)) void reporter_finish(void)
{
    unsigned running = RUNNING;
    if (!has_file_open() || process_is_forked) return;
    if (atomic_compare_exchange_strong(&state, &running, FINISHING)) os_futex_wake(&state);
    for (int64_t until = os_now() + FINISH_WAIT; load_acquire(state) == FINISHING;)
        if (!os_futex_wait(&state, FINISHING, until)) break;
}

/* Installs the signal handlers, and starts whatever the settings ask for. */
static void start_diagnostics(size_t tls_size)
{
    static bool started;
    if (started) return;
    started = true;
    crash_handlers_install();
    trace_open();
    profile_open();
    if (!settings.sched_trace && !settings.hog_report && !has_file_open()) return;
    int error = os_thread_start(reporter_main, NULL, STACK_SIZE + tls_size);
    is_running = !error;
    if (!error) return;
    store_relaxed(tracing, false);
    sampler_stop();
    report("cannot start a thread for CEDE_TRACE, CEDE_PROFILE and CEDE_DEBUG's reports (%s); going on without",
           strerrordesc_np(-error));
}

/* A program's own constructors may use cede, and have priorities from 101 on. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wprio-ctor-dtor"
#endif
__attribute__((constructor(100))) static void observe_the_runtime(void)
{
    observers = (struct observers){.start = start_diagnostics,
                                   .on_sigurg = inspect_on_signal,
                                   .thread_begins = sampler_thread_begins,
                                   .on_sample = sampler_on_sample,
                                   .plain_thread_waits = deadlock_watch_thread,
                                   .after_tick = deadlock_check,
                                   .find_thread_writes = thread_check_find_writes,
                                   .watch_thread = thread_check_watch,
                                   .do_chores = deadlock_report_if_found};
}
