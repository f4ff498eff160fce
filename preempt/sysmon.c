/* Sysmon looks at the Ps about every millisecond while any is busy, and sleeps for good while none is. It ends turns
 * that have run past their slice, takes Ps from blocked threads, and does whatever the watchers have left.
 *
 * A queued thread may hold malloc's, stdio's or the loader's lock. So sysmon never allocates, prints through stdio,
 * unwinds or creates a thread. */
#include "preempt/preempt.h"

#define PERIOD CEDE_MS
#define HURRIED_PERIOD (10 * CEDE_US)
/* After a hurried look that found nobody blocked, marked calls go without one for this long. */
#define HURRY_PAUSE (20 * CEDE_MS)
/* A blocked thread loses its P after this long even if nobody wants it, so that sysmon can sleep. */
#define UNWANTED_SLEEP (10 * CEDE_MS)
#define STACK_SIZE ((size_t)128 << 10)

/* What the last look saw of a P's thread. */
struct sample {
    struct m *m;
    int64_t at, cpu_time;
    int64_t still_since; /* 0 if it was running */
    unsigned blocking_calls;
};

static struct alarm wakeup = {.deadline = CEDE_FOREVER, .fd = -1};
static struct sample samples[CEDE_MAX_PROCS];
static atomic_bool may_hurry = true;
static int64_t may_hurry_from;

static int64_t usual_period(void)
{
    return min64(PERIOD, settings.slice);
}

void sysmon_wake(void)
{
    /* Under the scheduler's lock the P left the idle list; sysmon clears the alarm before it takes that lock. */
    if (PEEK(wakeup.deadline) == CEDE_FOREVER) alarm_bring_forward(&wakeup, os_now() + usual_period());
}

void sysmon_hurry(void)
{
    if (!PEEK(may_hurry) || !atomic_exchange(&may_hurry, false)) return;
    alarm_bring_forward(&wakeup, os_now() + HURRIED_PERIOD);
}

static bool is_wanted(struct p *p)
{
    return PEEK(sched.waiting) || runq_length(&p->runq) || list_count(&sched.held) || p_is_surplus(p);
}

/* A clock that stands still is only a hint: so does that of a thread which is throttled, or waits for a CPU. */
static bool is_blocked(struct p *p, struct m *m, struct task *task, int64_t now)
{
    struct sample *sample = &samples[p->id], last = *sample;
    *sample = (struct sample){m, now, os_thread_cpu_time(m->tid), 0, PEEK(m->blocking_calls)};
    bool marked = PEEK(task->blocking_depth), known = last.m == m;
    if (marked && known && last.blocking_calls == sample->blocking_calls && now - last.at >= PERIOD / 2 &&
        !settings.async_preempt && !PEEK(task->off_depth) && is_wanted(p))
        return true; /* a marked call that computes, which nothing else would stop */
    if (!marked && known && sample->cpu_time - last.cpu_time > (now - last.at) * 7 / 8) return false;
    if (os_thread_cpu_time(m->tid) != sample->cpu_time) return false;
    sample->still_since = known && last.still_since && last.cpu_time == sample->cpu_time ? last.still_since : now;
    bool long_still = now - sample->still_since >= UNWANTED_SLEEP;
    if (!long_still && !is_wanted(p)) return false;
    int asleep = os_thread_asleep(m->tid);
    return asleep < 0 ? long_still : asleep; /* without /proc, time has to tell */
}

/* Returns when the turn must next be looked at. */
static int64_t watch_turn(struct p *p, int64_t now)
{
    struct m *m = PEEK(p->m);
    if (list_count(&p->runq.woken) && !sched.idle && m_can_be_had() && handoff_borrow(p, now)) {
        p_dispatch(p, now);
        return CEDE_FOREVER;
    }
    int64_t end = p_is_surplus(p) ? now : p->turn.began + settings.slice;
    if (now < end) return end;
    if (PEEK(m->turn) != p->turn.number) return CEDE_FOREVER;
    request_give_way(m, p->turn.number, false);
    if (settings.async_preempt && request_signal(m, p->turn.number)) handoff_backstop(p, now);
    return CEDE_FOREVER;
}

struct look {
    int64_t now, next;
    bool handed_off, any_computing;
};

static void look_at(struct p *p, struct look *look)
{
    struct m *m = PEEK(p->m);
    if (!m) return;
    uint64_t turn = LOAD_ACQUIRE(m->turn);
    struct task *task = PEEK(m->task);
    bool blocked = task && !PEEK(task->inside) && is_blocked(p, m, task, look->now);
    uintptr_t futex = blocked && (PEEK(sched.waiting) & WAITING_COMPUTING) ? os_thread_futex(m->tid) : 0;
    bool wanted = is_wanted(p);
    if ((wanted || PEEK(p->timers.count)) && !PEEK(p->look_around)) POKE(p->look_around, true);

    sched_lock();
    if (PEEK(p->m) == m) {
        int64_t now = os_now();
        turn_observe(p, now);
        look->any_computing |= now >= p->turn.displaceable_from;
        if (blocked && p->turn.number == turn && handoff_from_sleeper(p, futex, now))
            look->handed_off = true;
        else if (wanted && (p_is_surplus(p) || !(sched.idle && m_can_be_had())))
            look->next = min64(look->next, watch_turn(p, now));
    }
    sched_unlock();
}

/* Says whether sysmon must stay awake. */
static bool look_at_shared_state(struct look *look)
{
    struct task_list woken = {0};
    watch_collect(false, &woken);
    sched_lock();
    list_move_all(&sched.woken, &woken);
    admission_release(look->now);
    if (sched.cannot_create_ms && sched.creating_thread && !sched.interrupted.tasks.head)
        rescue_lock_holders(os_thread_futex(sched.creating_thread));
    procs_reassign_unmanned(look->now);
    if (sched.woken.head || sched.returning.head)
        procs_serve_woken();
    else if (sched.idle && !PEEK(sched.searching) && (sched.ready.tasks.head || sched.computing || steal_any_queued()))
        procs_wake_one();
    if (sched.watchers < WATCHERS_MOST && !sched.napper && (sched.idle || look->any_computing)) m_call_spare();
    bool busy = sched.held.head || sched.unmanned;
    FOR_EACH_P (p) busy |= PEEK(p->m) != NULL;
    sched.wake_sysmon = false;
    sched_unlock();
    return busy;
}

static void *sysmon_main(void *unused)
{
    os_thread_name("cede-sysmon");
    os_thread_make_prompt();
    for (int64_t period = usual_period();;) {
        if (os_alarm_wait(wakeup.fd)) report_fatal("the program has closed a file descriptor of the runtime's");
        alarm_clear(&wakeup);
        struct look look = {.now = os_now(), .next = CEDE_FOREVER};
        FOR_EACH_P (p) look_at(p, &look);
        bool busy = look_at_shared_state(&look);

        bool hurried = !PEEK(may_hurry) && !may_hurry_from;
        if (hurried) may_hurry_from = look.now + HURRY_PAUSE;
        if (look.handed_off || !busy || (may_hurry_from && look.now >= may_hurry_from)) {
            may_hurry_from = 0;
            POKE(may_hurry, true);
        }
        /* One blocked task is often followed by more. */
        bool eager = hurried || (look.handed_off && PEEK(sched.waiting) & (WAITING_READY | WAITING_WOKEN));
        period = eager ? 2 * HURRIED_PERIOD : min64(2 * period, usual_period());
        if (busy) alarm_bring_forward(&wakeup, min64(look.next, os_now() + period));
    }
    return unused;
}

int preempt_start(size_t tls_size)
{
    if (wakeup.fd >= 0) return 0;
    int fd = wakeup.fd = os_alarm_open();
    if (fd < 0) return fd;
    if (settings.async_preempt) handler_install();
    int error = os_thread_start(sysmon_main, NULL, STACK_SIZE + tls_size);
    if (error) {
        os_close(fd);
        wakeup.fd = -1;
    }
    return error;
}
