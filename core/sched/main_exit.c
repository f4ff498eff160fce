/* cede's threads block signals unless they run a task. So once the main thread has ended, with pthread_exit, a signal
 * could find no thread to take it. A stand-in then takes them, with the mask that the main thread had at its end. */
#include "core/sched/main_exit.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "core/base/process.h"
#include "core/base/report.h"
#include "core/base/settings.h"
#include "core/sched/placement.h"

static pthread_key_t key;
static bool has_key;
static signal_mask main_mask;
static size_t stack_size;

static void *stand_in_main(void *unused)
{
    os_thread_name("cede-signals");
    placement_join();
    os_signals_set(main_mask);
    for (;;) thread_pause(3600 * CEDE_SEC);
    return unused;
}

/* The main thread's end and the runtime's start may come in either order. A process that never starts the runtime
 * must still end with its last thread. */
static void start_stand_in_at_second_call(void)
{
    static atomic_bool was_called;
    if (!atomic_exchange(&was_called, true)) return;
    int error = os_thread_start(stand_in_main, NULL, stack_size);
    if (error) report("signals wait for a task to run: cannot create a thread (%s)", strerrordesc_np(-error));
}

void main_exit_note_start(size_t tls_size)
{
    stack_size = settings.run_stack_size + tls_size;
    start_stand_in_at_second_call();
}

static void note_main_exit(void *unused)
{
    (void)unused;
    if (process_is_forked) return;
    main_mask = os_signals_get();
    start_stand_in_at_second_call();
}

__attribute__((constructor(101))) static void watch_main_thread(void)
{
    has_key = os_thread_id() == getpid() && pthread_key_create(&key, note_main_exit) == 0;
    if (has_key) pthread_setspecific(key, &key);
}

/* cede can be unloaded until its first use. */
__attribute__((destructor)) static void stop_watching_main_thread(void)
{
    if (has_key) pthread_key_delete(key);
}
