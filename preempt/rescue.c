/* A task that sleeps on a futex may want a lock of malloc's, stdio's or the loader's that a queued thread holds. Left
 * to the rotation, it would wait a slice for every task that computes. So threads that were stopped in those
 * libraries get a short turn first: the ones whose registers or nearest frames point at the lock, or else all. */
#include "core/sched/turns.h"
#include "preempt/preempt.h"

enum { NEAREST_FRAMES = 512, SEARCHED_AT_MOST = 256 };

static bool is_stopped_in_libc(struct task *task)
{
    /* Only a sleeping thread's frame stays put. */
    return task->keeps_thread && task->m->asleep && task->fiber->signal_frame &&
           is_system_code(frame_pc(task->fiber->signal_frame));
}

static bool mentions(struct task *task, uintptr_t futex)
{
    void *frame = task->fiber->signal_frame;
    uintptr_t top = (uintptr_t)min64((int64_t)frame_stack_floor(frame) + NEAREST_FRAMES, (int64_t)task->fiber->top);
    return span_points_into((struct span){frame_span(frame).begin, top}, (struct span){futex, futex + 1});
}

/* With a futex of 0, promotes every thread that was stopped in libc. */
static bool promote_suspects(uintptr_t futex)
{
    bool found = false;
    struct task *before = NULL, *task = sched.spent.tasks.head;
    for (int searched = 0; task && searched < SEARCHED_AT_MOST; searched++) {
        struct task *next = task->next;
        if (is_stopped_in_libc(task) && (!futex || mentions(task, futex))) {
            turns_promote(before);
            found = true;
        } else {
            before = task;
        }
        task = next;
    }
    return found;
}

void rescue_lock_holders(uintptr_t futex)
{
    ASSERT_SCHED_LOCKED();
    if (futex && !promote_suspects(futex) && is_system_code(futex)) promote_suspects(0);
}
