/* Moving a task to another core costs a few cache misses, which is more than a tiny task takes to run. So a thief
 * first samples how fast the victim switches, and leaves a fast one alone, unless those switches never reach its
 * queue. It then naps without a P, but still counts as searching, so that the victim's pushes wake nobody. */
#include "core/sched/steal.h"
#include "core/sched/dispatch.h"
#include "core/sched/events.h"
#include "core/sched/netpoll.h"
#include "core/sched/sched.h"

#define SPIN_FOR (20 * CEDE_US)
#define SAMPLE_TIME (4 * CEDE_US)
#define FIRST_NAP (25 * CEDE_US)
#define LONGEST_NAP CEDE_MS

enum {
    FAST_SWITCHES = 16, /* in one sample */
    LONG_QUEUE = 256,   /* worth sharing however fast its owner switches */

    PAUSES = 24,
};

enum outcome { NOTHING, TOO_FAST, FOUND };

bool steal_any_queued(void)
{
    FOR_EACH_P (p) {
        if (load_racy(p->state) < P_NEEDS_M) continue;
        runq_lock(&p->runq);
        bool queued = runq_length(&p->runq);
        runq_unlock(&p->runq);
        if (queued) return true;
    }
    return false;
}

static void pause_briefly(void)
{
    for (int i = 0; i < PAUSES; i++) cpu_relax();
}

/* A slice is of one share, so the thief begins another. */
static void join_share_of(struct p *thief, struct p *victim)
{
    int64_t now = os_now();
    sched_lock();
    if (victim->slice.lane) {
        p_end_slice(thief, now);
        p_begin_empty_slice(thief, victim->runq.share, now);
        store_relaxed(thief->runq.has_strays, load_relaxed(victim->runq.has_strays));
    }
    sched_unlock();
}

static bool steal_half(struct p *thief, struct p *victim, bool next_too)
{
    race_point();
    if (!runq_may_steal(&victim->runq, &thief->runq)) join_share_of(thief, victim);
    if (!runq_steal_half(&victim->runq, &thief->runq, next_too)) return false;
    add_relaxed(thief->steals, 1);
    return true;
}

static enum outcome try_victim(struct p *thief, struct p *victim)
{
    struct runq *q = &victim->runq;
    struct m *m = load_relaxed(victim->m);
    if (!runq_length(q)) return NOTHING;
    if (!m || runq_length(q) >= LONG_QUEUE) return steal_half(thief, victim, false) ? FOUND : NOTHING;
    uint64_t before = load_relaxed(m->schedtick);
    struct task *passed_over = load_racy(q->tasks.head);
    for (int64_t until = os_now() + SAMPLE_TIME; os_now() < until; pause_briefly())
        if (passed_over && load_racy(q->tasks.head) != passed_over) passed_over = NULL;
    uint64_t switches = load_relaxed(m->schedtick) - before;
    return (switches < FAST_SWITCHES || passed_over) && steal_half(thief, victim, switches == 0) ? FOUND : TOO_FAST;
}

static enum outcome try_every_victim(struct p *thief, int64_t now)
{
    enum outcome best = NOTHING;
    size_t count = (size_t)load_acquire(p_counts.ever), first = hash_bits((uint64_t)now, 16);
    for (size_t i = 0; i < count && best != FOUND; i++) {
        struct p *victim = &procs[(first + i) % count];
        enum outcome outcome = victim == thief ? NOTHING : try_victim(thief, victim);
        if (outcome > best) best = outcome;
    }
    return best;
}

/* Spinners are kept to half the busy Ps, and one. */
static bool start_spinning(struct p *p)
{
    if (p->spinning) return true;
    int searching = load_relaxed(sched.searching);
    if (searching && 2 * searching >= p_count_wanted() - p_count(P_IDLE)) return false;
    p->spinning = true;
    atomic_fetch_add(&sched.searching, 1);
    return true;
}

bool steal_work(struct m *m)
{
    struct p *p = load_relaxed(m->p);
    int64_t last_nap = m->nap;
    m->nap = 0;
    /* With nobody to steal from, what comes next is most likely a timer or an fd, and the poller brings those. */
    bool alone = p_count_wanted() - p_count(P_IDLE) <= 1;
    if ((alone && (netpoll_has_fds() || timers_pending(p))) || !start_spinning(p)) return false;
    int64_t spin_for = timers_are_dense(p) ? 1 : SPIN_FOR;
    for (int64_t began = os_now(), now = began; now - began < spin_for; now = os_now()) {
        if (load_relaxed(sched.waiting) || (now > began && (timers_due(p, now) || p_poll(p)))) return true;
        enum outcome outcome = try_every_victim(p, now);
        if (outcome == FOUND) return true;
        if (outcome == TOO_FAST) {
            m->nap = min64(max64(2 * last_nap, FIRST_NAP), LONGEST_NAP);
            return false;
        }
        pause_briefly();
    }
    return false;
}
