#include "core/sched/p.h"

#include "core/sched/sched.h"

struct p procs[CEDE_MAX_PROCS];
struct p_counts p_counts OWN_CACHE_LINE;

static LIST_HEAD(, p) lists[P_STATES];

void p_note_delay(struct p *p, int64_t ready_at, unsigned weight)
{
    uint64_t microseconds = (uint64_t)max64(os_now() - ready_at, 0) / CEDE_US;
    int64_t bucket = microseconds ? 64 - __builtin_clzll(microseconds) : 0;
    add_relaxed(p->delays[min64(bucket, CEDE_DELAY_BUCKETS - 1)], weight);
    add_relaxed(p->delay_sum_us, microseconds * weight);
}

static void enter_state(struct p *p, enum p_state state)
{
    p->state = state;
    sched.has_changed = true;
    LIST_INSERT_HEAD(&lists[state], p, link);
    add_relaxed(p_counts.in_state[state], 1);
}

void p_set_state(struct p *p, enum p_state state)
{
    ASSERT_SCHED_LOCKED();
    ASSERT(p->state != P_UNUSED || state <= P_IDLE);
    ASSERT((state == P_RUNNING) == (load_relaxed(p->m) != NULL));
    ASSERT(state >= P_NEEDS_M || !runq_length(&p->runq));
    if (state == p->state) return;
    sched.wake_sysmon |= p->state == P_IDLE && state != P_UNUSED;
    LIST_REMOVE(p, link);
    add_relaxed(p_counts.in_state[p->state], -1);
    enter_state(p, state);
}

struct p *p_first(enum p_state state)
{
    ASSERT_SCHED_LOCKED();
    return LIST_FIRST(&lists[state]);
}

void procs_resize(int count)
{
    ASSERT_SCHED_LOCKED();
    int ever = load_relaxed(p_counts.ever);
    for (; ever < count; ever++) {
        procs[ever].id = (uint16_t)ever;
        procs[ever].call_timers.holds_calls = true;
        procs[ever].runq.share = &sched.shares.root;
        enter_state(&procs[ever], P_UNUSED);
    }
    store_release(p_counts.ever, ever);
    store_relaxed(p_counts.wanted, count);
    sched.shares.settings.procs = count;
    sched.spinner_is_wanted = p_count(P_RUNNING);
    /* A surplus P that is busy is given up at its next switch, or stopped by sysmon. */
    for (struct p *p = procs + ever; p-- > procs;) {
        if (p->state <= P_IDLE)
            p_set_state(p, p_is_surplus(p) ? P_UNUSED : P_IDLE);
        else if (p_is_surplus(p))
            p_call_attention(p, ATTENTION_END_SLICE);
    }
}
