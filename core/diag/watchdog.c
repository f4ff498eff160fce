/* libunwind takes the loader's lock, and malloc's to
 * find a name; a stopped thread may hold either, and so may the one that is reporting.
 *
 * A timer interrupts the reporting thread. If it finds that thread at one instruction of one call several times in a
 * row, the thread is asleep on a lock, and jumping away from a lock that it never got harms nothing.
 *
 * A call that faults is abandoned too: on AArch64 libunwind follows what it finds on a stack, which may be changing. */
#include <setjmp.h>

#include "core/diag/watchdog.h"
#include "preempt/handler.h"

#define PERIOD (500 * CEDE_MS)

enum { SIGHTINGS_MAX = 3, NOT_IN_A_CALL = -1 };

static atomic_int watched_thread;
static sigjmp_buf escape;
static volatile int sightings;

static bool is_watched(void)
{
    int tid = load_relaxed(watched_thread);
    return tid && tid == os_thread_id();
}

bool watchdog_on_fault(void)
{
    if (!is_watched()) return false;
    if (sightings != NOT_IN_A_CALL) siglongjmp(escape, 1);
    return true;
}

bool watchdog_on_signal(void *context)
{
    static uintptr_t last_pc;
    static int64_t last_seen_at;
    if (!is_watched()) return false;
    if (sightings == NOT_IN_A_CALL || os_now() - last_seen_at < PERIOD / 2) return true;
    last_seen_at = os_now();
    sightings = frame_pc(context) == last_pc ? sightings + 1 : 1;
    last_pc = frame_pc(context);
    if (sightings >= SIGHTINGS_MAX) siglongjmp(escape, 1);
    return true;
}

bool watchdog_try(void (*call)(void *), void *arg)
{
    if (sigsetjmp(escape, true)) {
        sightings = NOT_IN_A_CALL;
        return false;
    }
    sightings = 0;
    call(arg);
    sightings = NOT_IN_A_CALL;
    return true;
}

void watchdog_run(void (*fn)(void *), void *arg)
{
    sightings = NOT_IN_A_CALL;
    store_relaxed(watched_thread, os_thread_id());
    signal_mask mask = os_signals_set(SIGNALS_ALL & ~(SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
    int timer = preempt_handler_is_ready() ? os_sigurg_ticker_create(PERIOD) : -1;
    fn(arg);
    if (timer >= 0) os_cpu_timer_delete(timer);
    store_relaxed(watched_thread, 0);
    os_signals_set(mask);
}
