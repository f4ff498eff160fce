#include "core/sched/m.h"

#include "core/base/blocks.h"
#include "core/base/settings.h"
#include "core/sched/sched.h"

struct m *_Atomic m_records;

static atomic_int counts[M_STATES];
static LIST_HEAD(, m) spare, unused; /* the spare one that slept last is first */

int m_count(enum m_state state)
{
    return load_relaxed(counts[state]);
}

int m_count_free(void)
{
    return m_count(M_SEARCHING) + m_count(M_POLLING) + m_count(M_SPARE);
}

int m_count_all(void)
{
    return m_count(M_STARTING) + m_count_free() + m_count(M_RUNNING) + m_count(M_WITHOUT_P) + m_count(M_QUEUED);
}

static void enter_state(struct m *m, enum m_state state)
{
    m->state = state;
    sched.has_changed = true;
    add_relaxed(counts[state], 1);
    if (state == M_SPARE) LIST_INSERT_HEAD(&spare, m, link);
    if (state == M_UNUSED) LIST_INSERT_HEAD(&unused, m, link);
}

void m_set_state(struct m *m, enum m_state state)
{
    static const unsigned may_follow[] = {
        [M_UNUSED] = STATE_BIT(M_STARTING) | STATE_BIT(M_SEARCHING),
        [M_STARTING] = STATE_BIT(M_UNUSED),
        [M_SEARCHING] = STATE_BIT(M_STARTING) | STATE_BIT(M_POLLING) | STATE_BIT(M_SPARE) | STATE_BIT(M_RUNNING) |
                        STATE_BIT(M_WITHOUT_P),
        [M_POLLING] = STATE_BIT(M_SEARCHING),
        [M_SPARE] = STATE_BIT(M_SEARCHING),
        [M_RUNNING] = STATE_BIT(M_SEARCHING) | STATE_BIT(M_WITHOUT_P) | STATE_BIT(M_QUEUED),
        [M_WITHOUT_P] = STATE_BIT(M_RUNNING),
        [M_QUEUED] = STATE_BIT(M_WITHOUT_P),
    };
    ASSERT_SCHED_LOCKED();
    ASSERT(may_follow[state] & STATE_BIT(m->state));
    if (m->state == M_SPARE || m->state == M_UNUSED) LIST_REMOVE(m, link);
    if (m->state == M_QUEUED) sched_wake_later(m);
    add_relaxed(counts[m->state], -1);
    enter_state(m, state);
}

bool m_reserve(void)
{
    if (m_count(M_UNUSED)) return true;
    struct m *m = block_alloc(sizeof *m);
    if (!m) return false;
    *m = (struct m){.cpu_timer = CPU_TIMER_NO_THREAD, .next_record = load_relaxed(m_records)};
    store_release(m_records, m);
    sched_lock();
    enter_state(m, M_UNUSED);
    sched_unlock();
    return true;
}

struct m *m_new(void)
{
    struct m *m = LIST_FIRST(&unused);
    /* The schedtick carries on from the record's last use, so that nothing said of an old run fits a new one. */
    add_relaxed(m->schedtick, 1);
    m->must_end = false;
    m->meter = (struct meter){0};
    m->billed = 0;
    store_relaxed(m->charged_to_groups, 0);
    m_set_state(m, M_STARTING);
    return m;
}

bool m_can_be_had(void)
{
    if (m_count_free() > p_count(P_NEEDS_M)) return true;
    bool has_room = m_count_all() < settings.max_threads || m_count(M_STARTING);
    return has_room && !sched.creation_failed && !sched.creation_is_stuck;
}

bool m_call_spare(void)
{
    struct m *m = LIST_FIRST(&spare);
    if (!m) return false;
    m_set_state(m, M_SEARCHING);
    sched_wake_later(m);
    return true;
}
