/* Sysmon ticks about every millisecond while any P is busy, and sleeps for good while none is. It tells the policy how
 * the CPU has been used, ends slices, takes Ps from blocked threads, and polls when no M does. It wakes no P for a task
 * that somebody else has queued: strict.c checks that there is no need.
 *
 * A queued thread may hold malloc's, stdio's or the loader's lock. So sysmon never allocates, prints through stdio,
 * unwinds or creates a thread. It has no stderr either, but in a debug build. */
#include "preempt/sysmon.h"

#include <unistd.h>

#include "core/base/process.h"
#include "core/base/settings.h"
#include "core/sched/admission.h"
#include "core/sched/dispatch.h"
#include "core/sched/idle.h"
#include "core/sched/maxprocs.h"
#include "core/sched/netpoll.h"
#include "core/sched/observers.h"
#include "core/sched/placement.h"
#include "core/sched/ready.h"
#include "core/sched/regroup.h"
#include "core/sched/retake.h"
#include "core/sched/spawner.h"
#include "preempt/blocked.h"
#include "preempt/handler.h"
#include "preempt/interrupt.h"
#include "preempt/request.h"
#include "preempt/rescue.h"
#include "preempt/strict.h"

#define PERIOD CEDE_MS
/* After a hand-off, since one blocked task is often followed by more. It doubles back to the usual. */
#define EAGER_PERIOD (50 * CEDE_US)
/* For threads that may compute without a P, against a budget, where no signal stops them. */
#define BUDGET_PERIOD (10 * CEDE_MS)
#define MARKS_LAST (20 * CEDE_MS)
#define POLLER_IS_LATE (200 * CEDE_US)
/* After this long the spawner may be waiting for malloc's lock, which a queued thread may hold. */
#define M_IS_LATE (2 * CEDE_MS)
#define STACK_SIZE ((size_t)128 << 10)

struct tick {
    int64_t now, next;
    bool handed_off, any_computing, computes_without_p;
    bool is_canceling; /* some task has yet to leave an interruptible section or a stoppable call */
    bool is_busy;      /* so there must be another */
    bool must_poll;    /* a P is idle, and no M is free to poll for it */
};

struct timerfd sysmon_timerfd = {.deadline = CEDE_FOREVER, .fd = -1};

static struct sample samples[CEDE_MAX_PROCS];

static int64_t usual_period(void)
{
    return min64(PERIOD, settings.slice);
}

void sysmon_wake(void)
{
    /* The P left the idle list under the scheduler's lock, and sysmon clears the timerfd before it takes that lock. */
    int64_t now = os_now();
    if (now - load_relaxed(coarse_now) > PERIOD) store_relaxed(coarse_now, now);
    timerfd_bring_forward(&sysmon_timerfd, now + usual_period());
}

static bool is_wanted(struct p *p)
{
    return load_relaxed(sched.waiting) || runq_length(&p->runq) || list_count(&sched.held) || p_is_surplus(p);
}

/* Says whether it is time; if not, has the next tick come then. */
static bool is_due(struct tick *tick, int64_t time, int64_t now)
{
    if (time > now) tick->next = min64(tick->next, time);
    return time <= now;
}

static void end_run(struct p *p, const struct sample *sample)
{
    struct m *m = sample->m;
    /* A thread that the kernel has yet to run would give way again without having done anything. */
    if (load_relaxed(m->schedtick) != p->run_schedtick || load_relaxed(m->is_waking)) return;
    request_give_way(m, p->run_schedtick, false);
    if (!settings.async_preempt) return;
    enum signal_step step = request_signal_step(m, p->run_schedtick, sample->cpu_time, sample->at);
    if (step == SIGNAL_HAS_FAILED) retake_as_backstop(p);
    if (step != SIGNAL_SEND) return;
    sched_unlock();
    request_signal(m);
    sched_lock();
}

/* Tasks in a run queue are out of other Ps' sight unless one is idle. So that a share can get more than one P's worth,
 * half of them go back to its policy if it is owed more than the share that another P runs. */
static void offer_surplus_work(struct p *p, int64_t now)
{
    struct share *share = p->runq.share;
    struct p *other = &procs[hash_bits((uint64_t)now, 16) % (size_t)p_count_wanted()];
    if (other == p) other = &procs[(p->id + 1) % p_count_wanted()];
    if (share->counted_tasks || load_relaxed(p->runq.has_strays) || !other->slice.lane || other->runq.share == share)
        return;
    if (!claim_is_owed_more(&share->tasks, &other->runq.share->tasks)) return;
    struct task_list surplus = {0};
    runq_lock(&p->runq);
    runq_move_half(&surplus, &p->runq.light);
    runq_move_half(&surplus, p->runq.batch.head ? &p->runq.batch : &p->runq.tasks);
    runq_unlock(&p->runq);
    share->has_woken = surplus.head;
    policy_add_ready(&share->policy, &surplus, p->slice.waiting_since);
    share_update(&sched.shares, share, now);
}

/* For a P whose M is the sample's. */
static void tend(struct p *p, const struct sample *sample, struct tick *tick)
{
    int64_t now = os_now();
    p_bill(p, sample->cpu_time, now);
    p_observe(p, now);
    p_call_attention(p, ATTENTION_TICK);
    if (!p->slice.lane) return;
    if (share_should_switch(p->runq.share, &p->slice, true, now)) p_call_attention(p, ATTENTION_END_SLICE);
    tick->any_computing |= p->run.is_resumed || now - p->run.began >= LONG_RUN / 2;

    if (sample->is_blocked && p->run_schedtick == sample->schedtick) {
        tick->handed_off |= retake_from_blocked(p, &sample->futex);
    } else if (!m_count(M_POLLING) && retake_from_marked_call(p, now)) {
        tick->handed_off = true;
    } else if (load_relaxed(p->m) != sample->m || !p->slice.lane) {
        return;
    } else if (p_is_surplus(p) || share_is_throttled(p->runq.share) ||
               (load_relaxed(p->runq.has_strays) && now - p->run.began >= LONG_RUN)) {
        end_run(p, sample);
    } else if (is_wanted(p)) {
        offer_surplus_work(p, now);
        bool another_p_will_do = sched_spinners() || (p_count(P_IDLE) && m_can_be_had());
        if (another_p_will_do) return;
        /* In this order: a task that a wake-up displaces keeps its place until a request ends its slice. */
        if (is_due(tick, p->run.began + p->run.length, now)) end_run(p, sample);
        if (load_relaxed(p->m) == sample->m && is_due(tick, retake_for_wakeup_at(p, now), now)) retake_for_wakeup(p);
    }
}

/* Gives the Ps that have waited too long for a new M to tasks that have a thread. */
static void give_up_on_late_ms(int64_t now)
{
    if (m_count_free()) return;
    bool is_late = false;
    FOR_EACH_P (p) is_late |= p->state == P_NEEDS_M && now - p->run.began > M_IS_LATE;
    if (!is_late && !sched.creation_is_stuck) return;
    sched.creation_is_stuck = sched.has_changed = true;
    if (m_count(M_STARTING) && m_count(M_QUEUED)) {
        sched_unlock();
        struct futex_wait futex = futex_wait_of(spawner_thread(), NULL);
        sched_lock();
        rescue_futex_holder(&futex, &sched.shares.root, now);
    }
    for (struct p *p; !m_can_be_had() && (p = p_first(P_NEEDS_M));) {
        p_end_slice(p, now);
        p_dispatch(p, now);
    }
}

/* A blocked thread needs none until its call returns. Its CPU timer then stops it; where no signal does, a tick finds
 * it computing. So it counts only if there may be no more ticks. */
static bool yield_points_are_needed(const struct tick *tick)
{
    FOR_EACH_P (p)
        if (p->state == P_RUNNING && is_asked(load_relaxed(p->m))) return true;
    return tick->is_canceling || sched.shares.queued_threads || tick->computes_without_p ||
           (m_count(M_WITHOUT_P) && !tick->is_busy);
}

static void tend_shared_state(struct tick *tick)
{
    give_up_on_late_ms(tick->now);
    admission_release(tick->now);
    /* Ps that compute do not poll. */
    if (m_count(M_POLLING) < POLLERS_MAX && !sched.napper && (p_count(P_IDLE) || tick->any_computing)) m_call_spare();
    tick->is_busy = sched.held.head || p_count(P_NEEDS_M) || p_count(P_RUNNING) || tick->is_canceling;
    request_hint(yield_points_are_needed(tick));
    /* A throttled task may hold the lock that a thread without a P waits for. */
    if (m_count(M_WITHOUT_P) && (m_count(M_QUEUED) || cpu_groups_have_budgets()))
        tick->next = min64(tick->next, tick->now + (m_count(M_QUEUED) ? PERIOD : BUDGET_PERIOD));
    sched.sysmon_knows_review_at = sched.shares.review_at;
    tick->next = min64(tick->next, sched.shares.review_at);
    tick->must_poll = p_count(P_IDLE) && !m_count_free();
}

/* An M that is on its way out of the netpoller can run the task itself, and sooner. */
static void poll_if_nobody_does(int64_t now)
{
    if (m_count(M_POLLING) && load_relaxed(timers_timerfd.deadline) > now - POLLER_IS_LATE) return;
    struct task_list woken = {0};
    netpoll(false, &woken);
    if (woken.head) ready_submit_woken(&woken);
}

static struct tick tick_once(void)
{
    static int64_t marks_cleared_at;
    struct tick tick = {.now = os_now(), .next = CEDE_FOREVER};
    store_relaxed(coarse_now, tick.now);
    poll_if_nobody_does(tick.now);
    tick.is_canceling = interrupt_canceled_tasks();
    tick.computes_without_p = watch_threads_without_p();
    maxprocs_follow(tick.now);
    FOR_EACH_P (p) sample_take(&samples[p->id], p, is_wanted(p), tick.now);

    sched_lock();
    if (IS_DEBUG_BUILD) strict_check();
    shares_review(&sched.shares, tick.now);
    tick.next = rescue_mutex_holders(tick.now);
    FOR_EACH_P (p)
        if (p->state == P_RUNNING && load_relaxed(p->m) == samples[p->id].m) tend(p, &samples[p->id], &tick);
    tend_shared_state(&tick);
    sched_unlock();

    if (tick.now - marks_cleared_at < MARKS_LAST) return tick;
    marks_cleared_at = tick.now;
    FOR_EACH_P (p)
        if (load_relaxed(p->marked_call)) store_relaxed(p->marked_call, 0);
    return tick;
}

/* Up to an eighth either way, so that the samples do not fall in step with a program's own rhythm. */
static int64_t jittered(int64_t period, int64_t now)
{
    return period - period / 8 + period * (int64_t)hash_bits((uint64_t)now, 8) / 1024;
}

static void *sysmon_main(void *unused)
{
    os_thread_name("cede-sysmon");
    placement_join();
    os_thread_make_prompt();
    /* Or each file that it opens in /proc would take, for a moment, the number that the program expects to get next. */
    int fds[] = {sysmon_timerfd.fd, timers_timerfd.fd, netpoll_fd, netpoll_break_fd, STDERR_FILENO};
    os_thread_keep_only_fds(fds, IS_DEBUG_BUILD ? 5 : 4);
    struct tick tick = {0};
    for (int64_t period = usual_period();;) {
        if (os_timerfd_wait(sysmon_timerfd.fd, tick.must_poll ? netpoll_fd : -1)) netpoll_report_closed_fd();
        timerfd_clear(&sysmon_timerfd);
        tick = tick_once();
        period = min64(tick.handed_off && load_relaxed(sched.waiting) ? EAGER_PERIOD : 2 * period, usual_period());
        int64_t when_idle = observers.after_tick(tick.is_busy, tick.now), now = os_now();
        timerfd_bring_forward(&sysmon_timerfd,
                              min64(tick.next, tick.is_busy ? now + jittered(period, now) : when_idle));
    }
    return unused;
}

int preempt_start(size_t tls_size)
{
    if (sysmon_timerfd.fd >= 0) return 0;
    int fd = sysmon_timerfd.fd = os_timerfd_open();
    if (fd < 0) return fd;
    if (settings.async_preempt) handler_install();
    int error = os_thread_start(sysmon_main, NULL, STACK_SIZE + tls_size);
    if (error) {
        os_close(fd);
        sysmon_timerfd.fd = -1;
    }
    return error;
}
