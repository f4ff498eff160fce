/* A task that waits for a lock may wait for a holder that is queued: behind the tasks that compute, a small weight or a
 * limit. That holder is moved to the front of the waiter's share, for a short run. If it still holds the lock after
 * that, sysmon does so again.
 *
 * A pthread mutex and a stream's lock name their owner's thread, and a cede_mutex the stack of its last locker.
 * malloc's locks name nobody. For those it takes the threads that were stopped in libc: the ones whose registers or
 * nearest frames point at the lock, or else all.
 *
 * /proc withholds a sleeper's futex from a process that has changed its user. The last pthread mutex or stream that the
 * task asked for then stands in for it, if that has waiters. Failing that, it may be any lock of libc's. */
#include "preempt/rescue.h"

#include "core/base/sanitizers.h"
#include "core/sched/lock_waiters.h"
#include "core/sched/retake.h"
#include "preempt/safepoint.h"

#define MUTEX_PAUSE_MAX (8 * CEDE_MS)

enum { NEAREST_FRAMES = 512, VISITS_MAX = 1 << 14, MUTEXES_PER_TICK = 4, OWNER_OFFSET = 8 };

static uint64_t peek(uintptr_t address)
{
    sanitizers_ignore_begin();
    uint64_t word = address ? os_read_word(address) : 0;
    sanitizers_ignore_end();
    return word;
}

static bool has_waiters(const void *lock)
{
    enum { HELD_WITHOUT_WAITERS = 1 };
    return (uint32_t)peek((uintptr_t)lock) > HELD_WITHOUT_WAITERS;
}

struct futex_wait futex_wait_of(int tid, const void *last_lock)
{
    struct sleeping_place place = os_thread_place(tid);
    struct futex_wait futex = {.address = place.futex};
    if (place.is_withheld && os_thread_may_be_on_futex(tid)) {
        futex.is_hidden = !has_waiters(last_lock);
        futex.address = futex.is_hidden ? 0 : (uintptr_t)last_lock;
    }
    if (futex.address) futex.owner = peek(futex.address + OWNER_OFFSET);
    return futex;
}

/* Says whether any task matched. */
static bool run_on_behalf(struct share *waiters_share, bool (*is_holder)(struct task *, void *), const void *lock,
                          int64_t now)
{
    struct task_list holders = {0};
    size_t visits = VISITS_MAX;
    FOR_EACH_SHARE(share, &sched.shares)
    {
        if (!share->counted_tasks) continue;
        visits = policy_extract(&share->policy, is_holder, (void *)lock, visits, &holders);
        share_update(&sched.shares, share, now);
    }
    if (!holders.head) return false;
    for (struct task *task; (task = list_pop(&holders));) {
        task_count_thread_in(task, waiters_share);
        policy_add_first(&waiters_share->policy, task, now);
    }
    waiters_share->has_woken = true;
    share_update(&sched.shares, waiters_share, now);
    return true;
}

static bool is_named_owner(struct task *task, void *arg)
{
    const struct futex_wait *futex = arg;
    return task->keeps_thread &&
           (task->m->tid == (int)futex->owner || span_holds(task->m->storage, (uintptr_t)futex->owner));
}

static bool is_stopped_in_libc(struct task *task, void *unused)
{
    (void)unused;
    /* Only a sleeping thread's frame stays put. */
    return task->keeps_thread && task->m->state == M_QUEUED && task->fiber->signal_frame &&
           is_system_code(frame_pc(task->fiber->signal_frame));
}

static bool has_lock_in_hand(struct task *task, void *arg)
{
    if (!is_stopped_in_libc(task, NULL)) return false;
    uintptr_t lock = ((const struct futex_wait *)arg)->address;
    void *frame = task->fiber->signal_frame;
    uintptr_t top = (uintptr_t)min64((int64_t)frame_stack_floor(frame) + NEAREST_FRAMES, (int64_t)task->fiber->top);
    return span_points_into((struct span){frame_span(frame).begin, top}, (struct span){lock, lock + 1});
}

void rescue_futex_holder(const struct futex_wait *futex, struct share *waiters_share, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    /* In a throttled share the holder would wait longer than where it is. */
    if (share_is_throttled(waiters_share)) return;
    if (futex->is_hidden) run_on_behalf(waiters_share, is_stopped_in_libc, NULL, now);
    if (!futex->address) return;
    if (run_on_behalf(waiters_share, is_named_owner, futex, now)) return;
    if (run_on_behalf(waiters_share, has_lock_in_hand, futex, now)) return;
    if (is_system_code(futex->address)) run_on_behalf(waiters_share, is_stopped_in_libc, NULL, now);
}

struct mutex_wait {
    uint32_t locker, woken; /* stack keys */
    struct share *share;
};

/* Within one share the holder keeps its place, as it does in a program that has no shares. */
static bool holds_mutex(struct task *task, void *arg)
{
    struct mutex_wait *wait = arg;
    return task_has_started(task) &&
           (task_has_stack_key(task, wait->locker) || task_has_stack_key(task, wait->woken)) &&
           task_share(task) != wait->share;
}

int64_t rescue_mutex_holders(int64_t now)
{
    if (!sched.shares.queued) return CEDE_FOREVER;
    int64_t next = CEDE_FOREVER;
    int checks = 0;
    for (struct lock_waiter *waiter = LIST_FIRST(&lock_waiters); waiter; waiter = LIST_NEXT(waiter, link)) {
        if (waiter->next_check <= now) {
            if (checks++ == MUTEXES_PER_TICK) return now + CEDE_MS;
            /* A mutex that is free waits for the task that was woken to take it; or for its last locker, if that was
             * preempted between the release and the wake. */
            const cede_mutex *mutex = waiter->mutex;
            struct mutex_wait wait = {load_racy(mutex->locker), load_racy(mutex->state) ? 0 : load_racy(mutex->woken),
                                      task_share(waiter->task)};
            bool found = load_relaxed(waiter->task->state) == TASK_WAITING && !share_is_throttled(wait.share) &&
                         run_on_behalf(wait.share, holds_mutex, &wait, now);
            waiter->pause = found ? CEDE_MS : min64(waiter->pause + CEDE_MS / 2, MUTEX_PAUSE_MAX);
            waiter->next_check = now + waiter->pause;
        }
        next = min64(next, max64(waiter->next_check, now + CEDE_MS));
    }
    return next;
}
