/* Taking half of another P's run queue.
 *
 * Moving a task to another core costs a few cache misses, which is more than a tiny task takes to run. So a thief
 * first watches how fast the victim switches, and leaves a brisk one alone. It then naps without a P, but still
 * counts as searching, so that the victim's pushes wake nobody. */
#include "core/sched/netpoll.h"
#include "core/sched/sched.h"

#define SPIN_FOR (20 * CEDE_US)
#define GLANCE (4 * CEDE_US)
#define FIRST_NAP (25 * CEDE_US)
#define LONGEST_NAP CEDE_MS

enum {
    BRISK_SWITCHES = 16, /* in one glance */
    BACKLOG = 256,       /* worth sharing however brisk its owner */
    STOLEN_AT_MOST = 256,
    PAUSES_BETWEEN_LOOKS = 24,
};

enum outcome { NOTHING, BRISK, FOUND };

bool steal_any_queued(void)
{
    FOR_EACH_P (p) {
        if (!PEEK(p->m)) continue;
        lock_acquire(&p->runq.lock);
        bool queued = runq_length(&p->runq);
        lock_release(&p->runq.lock);
        if (queued) return true;
    }
    return false;
}

static void pause_briefly(void)
{
    for (int i = 0; i < PAUSES_BETWEEN_LOOKS; i++) cpu_relax();
}

static size_t half_of(struct task_list *list)
{
    return (size_t)min64((int64_t)(list_count(list) + 1) / 2, STOLEN_AT_MOST);
}

static bool steal_half(struct p *thief, struct runq *victim, bool next_too)
{
    race_point();
    struct task_list woken = {0}, ready = {0};
    lock_acquire(&victim->lock);
    if (next_too && runq_length(victim) == 1) runq_demote_next(victim);
    struct task_list *oldest = victim->ready.head      ? &victim->ready
                               : victim->children.head ? &victim->children
                                                       : &victim->born;
    list_move(&woken, &victim->woken, half_of(&victim->woken));
    list_move(&ready, oldest, half_of(oldest));
    lock_release(&victim->lock);
    if (!woken.head && !ready.head) return false;
    race_point();
    runq_fill(&thief->runq, &thief->runq.woken, &woken, SIZE_MAX);
    runq_fill(&thief->runq, &thief->runq.ready, &ready, SIZE_MAX);
    BUMP(thief->steals, 1);
    return true;
}

static enum outcome try_victim(struct p *thief, struct p *victim)
{
    struct runq *q = &victim->runq;
    struct m *m = PEEK(victim->m);
    if (!m || !runq_length(q)) return NOTHING;
    if (list_count(&q->woken) || runq_backlog(q) >= BACKLOG) return steal_half(thief, q, false) ? FOUND : NOTHING;
    uint64_t before = PEEK(m->turn);
    for (int64_t until = os_now() + GLANCE; os_now() < until;) pause_briefly();
    uint64_t switches = PEEK(m->turn) - before;
    return switches < BRISK_SWITCHES && steal_half(thief, q, switches == 0) ? FOUND : BRISK;
}

static enum outcome try_every_victim(struct p *thief, int64_t now)
{
    enum outcome best = NOTHING;
    size_t count = (size_t)LOAD_ACQUIRE(sched.procs_ever), first = hash_bits((uint64_t)now, 16);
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
    int searching = PEEK(sched.searching);
    if (searching && 2 * searching >= PEEK(sched.proc_count) - PEEK(sched.idle_count)) return false;
    p->spinning = true;
    atomic_fetch_add(&sched.searching, 1);
    return true;
}

bool steal_work(struct m *m)
{
    struct p *p = PEEK(m->p);
    int64_t last_nap = m->nap;
    m->nap = 0;
    /* With nobody to steal from, what comes next is most likely a timer or an fd, and the poller brings those. */
    bool alone = PEEK(sched.proc_count) - PEEK(sched.idle_count) <= 1;
    if ((alone && (PEEK(watch_has_fds) || timers_pending(p))) || !start_spinning(p)) return false;
    int64_t spin_for = timers_are_dense(p) ? 1 : SPIN_FOR;
    for (int64_t began = os_now(), now = began; now - began < spin_for; now = os_now()) {
        if (PEEK(sched.waiting) || (now > began && (timers_due(p, now) || p_poll(p)))) return true;
        enum outcome outcome = try_every_victim(p, now);
        if (outcome == FOUND) return true;
        if (outcome == BRISK) {
            m->nap = min64(max64(2 * last_nap, FIRST_NAP), LONGEST_NAP);
            return false;
        }
        pause_briefly();
    }
    return false;
}
