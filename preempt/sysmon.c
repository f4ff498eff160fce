/* Sysmon looks at the Ps about every millisecond while any is busy, and sleeps for good while none is. It ends turns
 * that have run past their slice, takes Ps from blocked threads, and does whatever the watchers have left.
 *
 * A queued thread may hold malloc's, stdio's or the loader's lock. So sysmon never allocates, prints through stdio,
 * unwinds or creates a thread. It has no stderr either. */
#include "core/sched/netpoll.h"
#include "core/sched/turns.h"
#include "preempt/preempt.h"

#define PERIOD CEDE_MS
/* After a hand-off, since one blocked task is often followed by more. It doubles back to the usual. */
#define EAGER_PERIOD (50 * CEDE_US)
#define HURRY_MARKS_LAST (20 * CEDE_MS)
/* A blocked thread loses its P after this long even if nobody wants it, so that sysmon can sleep. */
#define UNWANTED_SLEEP (10 * CEDE_MS)
#define WATCHER_IS_LATE (200 * CEDE_US)
#define SPAWNER_IS_STUCK (2 * CEDE_MS)
#define STACK_SIZE ((size_t)128 << 10)

/* What the last look saw of a P's thread. */
struct sample {
    struct m *m;
    int64_t at, cpu_time;
    int64_t still_since; /* 0 if it was running */
    uint64_t blocking_calls;
};

struct look {
    int64_t now, next;
    bool clears_hurry_marks;
    bool handed_off, any_computing;
};

struct alarm sysmon_alarm = {.deadline = CEDE_FOREVER, .fd = -1};

static struct sample samples[CEDE_MAX_PROCS];

static int64_t usual_period(void)
{
    return min64(PERIOD, settings.slice);
}

void sysmon_wake(void)
{
    /* The P left the idle list under the scheduler's lock, and sysmon clears the alarm before it takes that lock. */
    int64_t now = os_now();
    if (now - PEEK(sched.coarse_now) > PERIOD) POKE(sched.coarse_now, now);
    alarm_bring_forward(&sysmon_alarm, now + usual_period());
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
    bool known = last.m == m;
    bool in_long_marked_call = known && PEEK(task->blocking_depth) && last.blocking_calls == sample->blocking_calls;
    if (in_long_marked_call && !PEEK(task->off_depth) && is_wanted(p)) return true;
    if (known && sample->cpu_time - last.cpu_time > (now - last.at) * 7 / 8) return false;
    if (os_thread_cpu_time(m->tid) != sample->cpu_time) return false;
    sample->still_since = known && last.still_since && last.cpu_time == sample->cpu_time ? last.still_since : now;
    bool long_still = now - sample->still_since >= UNWANTED_SLEEP;
    if (!long_still && !is_wanted(p)) return false;
    int asleep = os_thread_asleep(m->tid);
    return asleep < 0 ? long_still || is_asked(m) : asleep; /* without /proc, time has to tell */
}

/* For a P that others wait for. Says whether it has taken the P. */
static bool end_long_turn(struct p *p, struct look *look, int64_t now)
{
    struct m *m = PEEK(p->m);
    if (list_count(&p->runq.woken) && m_can_be_had() && handoff_borrow(p, now)) return true;
    if (((PEEK(sched.waiting) & WAITING_WOKEN) || list_count(&p->runq.woken)) && now < p->turn.displaceable_from)
        look->next = min64(look->next, p->turn.displaceable_from);
    int64_t end = p_is_surplus(p) ? now : p->turn.began + settings.slice;
    if (now < end) {
        look->next = min64(look->next, end);
        return false;
    }
    if (PEEK(m->turn) != p->turn.number) return false;
    request_give_way(m, p->turn.number, false);
    return settings.async_preempt && request_signal(m, p->turn.number) && handoff_backstop(p, now);
}

static void look_at(struct p *p, struct look *look)
{
    struct m *m = PEEK(p->m);
    if (!m) return;
    uint64_t turn = LOAD_ACQUIRE(m->turn);
    struct task *task = PEEK(m->task);
    bool blocked = task && !PEEK(task->inside) && is_blocked(p, m, task, look->now);
    uintptr_t futex = blocked && (PEEK(sched.waiting) & WAITING_COMPUTING) ? os_thread_place(m->tid).futex : 0;
    bool wanted = is_wanted(p);
    if ((wanted || timers_pending(p)) && !PEEK(p->look_around)) POKE(p->look_around, true);

    sched_lock();
    if (PEEK(p->m) == m) {
        int64_t now = os_now();
        turn_observe(p, now);
        look->any_computing |= now >= p->turn.displaceable_from;
        bool taken = (blocked && p->turn.number == turn && handoff_from_sleeper(p, futex)) ||
                     (!PEEK(sched.watchers) && handoff_from_hurried_call(p, now));
        look->handed_off |= taken;
        if (taken) rescue_lock_holders(futex);
        if (!taken && wanted && (p_is_surplus(p) || !(sched.idle && m_can_be_had())))
            taken = end_long_turn(p, look, now);
        if (taken) p_dispatch(p, now);
    }
    sched_unlock();
    if (look->clears_hurry_marks && PEEK(p->hurried_call)) POKE(p->hurried_call, 0);
}

/* A watcher that is on its way can run the task itself, and sooner. */
static void cover_for_watchers(int64_t now)
{
    if (PEEK(sched.watchers) && PEEK(timer_alarm.deadline) > now - WATCHER_IS_LATE) return;
    struct task_list woken = {0};
    watch_collect(false, &woken);
    if (woken.head) sched_submit_woken(&woken);
}

/* Says whether sysmon must stay awake. */
static bool look_at_shared_state(struct look *look)
{
    sched_lock();
    admission_release(look->now);
    if (sched.creating_thread && look->now - sched.creating_since > SPAWNER_IS_STUCK) {
        sched.cannot_create_ms = true; /* so that nobody counts on the new M */
        if (!sched.interrupted.tasks.head) rescue_lock_holders(os_thread_place(sched.creating_thread).futex);
    }
    procs_reassign_unmanned(look->now);
    if (sched_survey() & WAITING_WOKEN)
        procs_serve_woken();
    else if (sched.idle && !PEEK(sched.searching) && (sched_survey() || steal_any_queued()))
        procs_wake_one();
    if (PEEK(sched.watchers) < WATCHERS_MOST && !sched.napper && (sched.idle || look->any_computing)) m_call_spare();
    bool busy = sched.held.head || sched.unmanned;
    int without_p = sched.ms - sched.free_ms; /* and so perhaps adrift */
    bool any_asked = false;
    FOR_EACH_P (p) {
        struct m *m = PEEK(p->m);
        if (!m) continue;
        busy = true;
        without_p--;
        any_asked |= is_asked(m);
    }
    request_attention(any_asked || without_p);
    sched.wake_sysmon = false;
    sched_unlock();
    return busy;
}

static void *sysmon_main(void *unused)
{
    os_thread_name("cede-sysmon");
    os_thread_make_prompt();
    /* Or each file that it opens in /proc would take, for a moment, the number that the program expects to get next. */
    os_thread_keep_only_fds((int[]){sysmon_alarm.fd, timer_alarm.fd, watch_poller, watch_bell}, 4);
    for (int64_t period = usual_period(), marks_cleared_at = 0;;) {
        if (os_alarm_wait(sysmon_alarm.fd)) watch_report_closed_fd();
        alarm_clear(&sysmon_alarm);
        struct look look = {.now = os_now(), .next = CEDE_FOREVER};
        POKE(sched.coarse_now, look.now);
        look.clears_hurry_marks = look.now - marks_cleared_at >= HURRY_MARKS_LAST;
        if (look.clears_hurry_marks) marks_cleared_at = look.now;

        cover_for_watchers(look.now);
        FOR_EACH_P (p) look_at(p, &look);
        maxprocs_follow(look.now);
        bool busy = look_at_shared_state(&look);

        bool eager = look.handed_off && PEEK(sched.waiting);
        period = min64(eager ? EAGER_PERIOD : 2 * period, usual_period());
        int64_t next_deadlock_check = deadlock_check(busy, look.now);
        alarm_bring_forward(&sysmon_alarm, busy ? min64(look.next, os_now() + period) : next_deadlock_check);
    }
    return unused;
}

int preempt_start(size_t tls_size)
{
    if (sysmon_alarm.fd >= 0) return 0;
    int fd = sysmon_alarm.fd = os_alarm_open();
    if (fd < 0) return fd;
    if (settings.async_preempt) handler_install();
    int error = os_thread_start(sysmon_main, NULL, STACK_SIZE + tls_size);
    if (error) {
        os_close(fd);
        sysmon_alarm.fd = -1;
    }
    return error;
}
