/* An M's life, from its thread's start to its end. */
#include <alloca.h>

#include "core/base/blocks.h"
#include "core/sched/preemption.h"

/* Null in a program without C++. */
extern void *__cxa_get_globals(void) __attribute__((weak));

static LIST_HEAD(, m) unused_records;

static struct m *record_take(void)
{
    struct m *m = LIST_FIRST(&unused_records);
    if (m) {
        LIST_REMOVE(m, link);
    } else if ((m = block_alloc(sizeof *m))) {
        *m = (struct m){.next_record = PEEK(sched.m_records)};
        STORE_RELEASE(sched.m_records, m);
    }
    return m;
}

struct m *m_new(void)
{
    ASSERT_SCHED_LOCKED();
    struct m *m = record_take();
    if (!m) return NULL;
    /* `turn` carries on from the record's last use, so that nothing said of an old turn fits a new one. */
    BUMP(m->turn, 1);
    POKE(m->urge_timer, -1);
    m->must_end = false;
    sched.ms++;
    m_set_free(m);
    return m;
}

void m_retire(struct m *m)
{
    ASSERT_SCHED_LOCKED();
    if (PEEK(m->urge_timer) >= 0) os_urge_timer_delete(PEEK(m->urge_timer));
    sched.ms--;
    sched.free_ms--;
    m->tid = 0;
    LIST_INSERT_HEAD(&unused_records, m, link);
    sched.wake_spawner |= spawner_has_work();
}

static NOINLINE void serve(struct m *m)
{
    size_t size = os_signal_stack_size();
    uintptr_t signal_stack = (uintptr_t)alloca(size);
    m->signal_stack = (struct span){signal_stack, signal_stack + size};
    os_signal_stack_set(m->signal_stack);
    while (!m->must_end && m_await_p(m)) {
        os_signals_set(sched.task_mask);
        schedule(m);
        os_signals_set(SIGNALS_ALL);
    }
    os_signal_stack_set((struct span){0});
}

void *m_main(void *arg)
{
    struct m *m = arg;
    os_thread_name("cede");
    m->tid = os_thread_id();
    m->storage = os_thread_storage(__builtin_frame_address(0));
    checkers_thread_begins(m);
    m->exceptions_offset = __cxa_get_globals ? cpu_tls_offset(__cxa_get_globals()) : 0;
    race_point();
    serve(m);

    race_point();
    sched_lock();
    struct p *p = PEEK(m->p);
    if (p) {
        p_detach(p);
        m_set_free(m);
    }
    m_retire(m);
    if (p) p_dispatch(p, os_now());
    if (sched.unmanned) m_call_one(); /* this M may have been counted on */
    sched_unlock();
    return NULL;
}
