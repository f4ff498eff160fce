#include "core/sched/thread.h"

#include <alloca.h>
#include <pthread.h>

#include "core/base/process.h"
#include "core/sched/dispatch.h"
#include "core/sched/idle.h"
#include "core/sched/observers.h"
#include "core/sched/preemption.h"
#include "core/sched/sanitized_switch.h"
#include "core/sched/schedule.h"
#include "core/sched/thread_state.h"

/* For pthread_cancel, and for pthread_exit where cede's definition does not take effect. */
static void refuse_to_end(void *unused)
{
    (void)unused;
    if (!process_is_forked) report_fatal("pthread_exit or pthread_cancel: it ended a thread that runs tasks");
}

static NOINLINE void run_tasks(struct m *m)
{
    m->mask = SIGNALS_ALL;
    pthread_cleanup_push(refuse_to_end, NULL);
    while (!m->must_end && m_await_p(m)) {
        schedule(m);
        m_set_mask(m, SIGNALS_ALL);
    }
    pthread_cleanup_pop(false);
}

static NOINLINE void serve(struct m *m)
{
    size_t size = os_signal_stack_size();
    uintptr_t signal_stack = (uintptr_t)alloca(size);
    m->signal_stack = (struct span){signal_stack, signal_stack + size};
    os_signal_stack_set(m->signal_stack);
    int sample_timer = observers.thread_begins();
    run_tasks(m);
    if (sample_timer >= 0) os_cpu_timer_delete(sample_timer);
    os_signal_stack_set((struct span){0});
}

void *m_main(void *arg)
{
    struct m *m = arg;
    os_thread_name("cede");
    m->tid = os_thread_id();
    m->storage = os_thread_storage(__builtin_frame_address(0));
    sanitizers_thread_begins(m);
    m->exceptions_offset = __cxa_get_globals ? cpu_tls_offset(__cxa_get_globals()) : 0;
    request_thread_begins(m);
    race_point();
    serve(m);
    request_thread_ends(m);

    race_point();
    sched_lock();
    struct p *p = load_relaxed(m->p);
    int64_t now = os_now();
    if (p) {
        p_end_slice(p, now);
        p_detach(p, M_SEARCHING, now);
    }
    m->tid = 0;
    m_set_state(m, M_UNUSED);
    if (p) p_dispatch(p, now);
    sched_unlock();
    /* The kernel sends a child its PR_SET_PDEATHSIG signal when the thread that started it ends. */
    while (os_thread_has_children()) thread_pause(CEDE_SEC);
    return NULL;
}
