/* The check holds two locks. Under the scheduler's, with every P idle, no task can do anything to another. Under the
 * list's, no plain thread can start or stop waiting. It looks at those who can act first: the timers, then the
 * program's threads, then the tasks. So if it finds every wait pending, nobody was left to end one while it looked. */
#include <stdio.h>
#include <unistd.h>

#include "core/base/chores.h"
#include "core/diag/deadlock.h"
#include "core/diag/dump.h"
#include "core/diag/inspect.h"
#include "core/diag/reporter.h"
#include "core/diag/watchdog.h"

#define FIRST_CHECK (100 * CEDE_MS)
/* Nothing says when a thread of the program's ends, so the check is repeated, ever more seldom. */
#define LONGEST_PAUSE (30 * CEDE_SEC)

enum verdict { ALIVE, UNSURE, DEADLOCKED };

/* A plain thread that waits for ever. */
struct stuck_thread {
    LIST_ENTRY(stuck_thread) link;
    struct wait *wait;
    int tid;
};

static struct lock lock;
static LIST_HEAD(, stuck_thread) threads;
static atomic_int thread_count;
static atomic_bool found;

static bool is_endless(const struct wait *wait)
{
    /* A sleep for ever is a choice, made by a program that waits for a signal. */
    return wait->deadline == CEDE_FOREVER && wait->reason != WAIT_FD && wait->reason != WAIT_SLEEP;
}

static bool all_ps_are_idle(void)
{
    return p_count(P_IDLE) == p_count_wanted();
}

void deadlock_watch_thread(struct wait *wait, void (*sleep)(struct wait *))
{
    static _Thread_local int tid;
    if (!is_endless(wait)) {
        sleep(wait);
        return;
    }
    if (!tid) tid = os_thread_id();
    struct stuck_thread record = {.wait = wait, .tid = tid};
    lock_acquire(&lock, RANK_PLAIN_WAITERS);
    LIST_INSERT_HEAD(&threads, &record, link);
    atomic_fetch_add(&thread_count, 1);
    lock_release(&lock);
    if (runtime_is_started() && all_ps_are_idle()) sysmon_wake();
    sleep(wait);
    lock_acquire(&lock, RANK_PLAIN_WAITERS);
    LIST_REMOVE(&record, link);
    atomic_fetch_sub(&thread_count, 1);
    lock_release(&lock);
}

static bool is_stuck(struct task *task, void *witness)
{
    struct wait *wait = task_has_started(task) ? load_racy(task->fiber->wait) : NULL;
    if (wait && is_endless(wait) && load_relaxed(wait->result) == WAIT_PENDING) return true;
    *(struct task **)witness = task;
    return false;
}

static bool any_timer_is_pending(void)
{
    FOR_EACH_P (p)
        if (timers_pending(p)) return true;
    return false;
}

static enum verdict judge(void)
{
    /* The task that was not stuck last time most likely still is not, which saves looking at them all. */
    static struct task *witness;
    if (p_count(P_RUNNING)) return ALIVE;
    if (!all_ps_are_idle() || any_timer_is_pending() || (witness && witness->id && !is_stuck(witness, &witness)))
        return ALIVE;
    /* Counting the threads is a system call, for which the lock is dropped. */
    uint64_t slices_begun = sched.slices_begun;
    int known_threads =
        m_count(M_STARTING) ? -1 : m_count_all() + runtime_helper_threads() + load_relaxed(thread_count);
    sched_unlock();
    int all_threads = os_thread_count();
    sched_lock();
    bool others_may_act = all_threads != known_threads || sched.slices_begun != slices_begun || any_timer_is_pending();
    for (struct stuck_thread *thread = LIST_FIRST(&threads); thread; thread = LIST_NEXT(thread, link))
        if (load_relaxed(thread->wait->result) != WAIT_PENDING) return UNSURE;
    if (others_may_act) return UNSURE;
    return tasks_visit(is_stuck, &witness) ? DEADLOCKED : ALIVE;
}

/* A channel's or a group's timer may fire and wake nobody, and then nothing would tell sysmon to look again. */
static int64_t after_next_call_timer(int64_t now)
{
    int64_t next = CEDE_FOREVER;
    FOR_EACH_P (p)
        if (load_relaxed(p->call_timers.count)) next = min64(next, load_relaxed(p->call_timers.earliest));
    return next > CEDE_FOREVER - FIRST_CHECK ? CEDE_FOREVER : max64(next, now) + FIRST_CHECK;
}

int64_t deadlock_check(bool busy, int64_t now)
{
    static int64_t due, pause;
    int64_t after_timer = after_next_call_timer(now);
    bool is_suspect = !busy && atomic_load(&thread_count);
    if (!is_suspect || after_timer != CEDE_FOREVER || any_timer_is_pending()) {
        due = 0;
        return is_suspect ? after_timer : CEDE_FOREVER;
    }
    /* Woken early, sysmon has been told of something new. */
    if (!due || now < due) {
        pause = FIRST_CHECK;
        return due = now + pause;
    }
    lock_acquire(&lock, RANK_PLAIN_WAITERS);
    sched_lock();
    enum verdict verdict = judge();
    sched_unlock();
    lock_release(&lock);
    if (verdict == DEADLOCKED) {
        atomic_store(&found, true);
        chores_wake();
    }
    pause = min64(4 * pause, LONGEST_PAUSE);
    due = verdict == UNSURE ? now + pause : 0;
    return due ? due : CEDE_FOREVER;
}

static void flush_streams(void *unused)
{
    (void)fflush(unused);
}

/* A parked task may hold a stream's lock. */
static void flush_streams_if_free(void *unused)
{
    watchdog_try(flush_streams, unused);
}

void deadlock_report_if_found(void)
{
    static struct output out = {.fd = STDERR_FILENO};
    if (!atomic_load(&found)) return;
    inspect_begin(NULL, true);
    watchdog_run(flush_streams_if_free, NULL);
    output_print(&out, "cede: deadlock: every task and thread waits for ever, and nothing is left to wake one\n");
    for (struct stuck_thread *thread = LIST_FIRST(&threads); thread; thread = LIST_NEXT(thread, link))
        output_print(&out, thread->wait->object ? "thread %d: waiting (%s) on %p\n" : "thread %d: waiting (%s)\n",
                     thread->tid, wait_reason_names[thread->wait->reason], thread->wait->object);
    dump_tasks(&out);
    output_flush(&out);
    inspect_end();
    reporter_finish();
    _exit(2);
}
