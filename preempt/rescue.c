/* A task that sleeps on a futex may want a lock of malloc's, stdio's or the loader's that a queued thread holds. Left
 * to the rotation, it would wait a slice for every task that computes. So threads that were stopped in those
 * libraries run first, for a moment: the ones whose registers or nearest frames point at the lock, or else all. */
#include "core/sched/preemption.h"
#include "core/sched/sched.h"
#include "preempt/safepoint.h"

enum { NEAREST_FRAMES = 512, SEARCHED_MAX = 256 };

static bool is_stopped_in_libc(struct task *task)
{
    /* Only a sleeping thread's frame stays put. */
    return task->keeps_thread && task->m->state == M_QUEUED && task->fiber->signal_frame &&
           is_system_code(frame_pc(task->fiber->signal_frame));
}

static bool mentions(struct task *task, uintptr_t futex)
{
    void *frame = task->fiber->signal_frame;
    uintptr_t top = (uintptr_t)min64((int64_t)frame_stack_floor(frame) + NEAREST_FRAMES, (int64_t)task->fiber->top);
    return span_points_into((struct span){frame_span(frame).begin, top}, (struct span){futex, futex + 1});
}

/* With a futex of 0, promotes every thread that was stopped in libc. */
static bool promote_suspects(uintptr_t futex, int64_t now)
{
    bool found = false;
    struct task *before = NULL, *task = sched.policy.queues[QUEUE_PREEMPTED].head;
    for (int searched = 0; task && searched < SEARCHED_MAX; searched++) {
        struct task *next = task->next;
        if (is_stopped_in_libc(task) && (!futex || mentions(task, futex))) {
            policy_promote(&sched.policy, before, now);
            found = true;
        } else {
            before = task;
        }
        task = next;
    }
    return found;
}

void rescue_lock_holders(uintptr_t futex, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    if (futex && !promote_suspects(futex, now) && is_system_code(futex)) promote_suspects(0, now);
}
