/* Holding back tasks that have not started, when starting them would use up threads or stacks.
 *
 * Each default task that computes past its slice takes a thread while it is queued. Once that is a crowd, tasks of a
 * kind that keeps turning out long start only now and then, so that those already started finish first; the larger
 * the crowd, the more seldom. Near the thread limit nothing starts: the last threads are for tasks that have, since
 * one of those may hold what the others wait for. */
#include "core/base/settings.h"
#include "core/sched/sched.h"
#include "core/sched/turns.h"

enum {
    CROWD = 100,
    TURNS_PER_ADMISSION = 4,
    THREADS_PER_EXTRA_TURN = 64,
    RELEASED_AT_ONCE = 256,
    /* A kind's score rises by two for each task that turns out long, and falls by one for each that starts in a crowd.
     */
    SCORE_LONG = 4,
    SCORE_MOST = 8,
};

#define STACK_RETRY (5 * CEDE_MS)

static uint8_t scores[UINT16_MAX + 1];
static int turns_since_admission;
static int64_t admitted_at, retry_stacks_at;

static bool is_crowded(void)
{
    return sched.queued_threads >= CROWD;
}

static bool threads_are_scarce(void)
{
    int limit = sched.cannot_create_ms ? sched.ms : settings.max_threads;
    int reserve = limit < 4 ? 0 : (int)min64(max64(limit / 8, 1), 4);
    int busy = sched.ms - sched.free_ms;
    int with_a_p = PEEK(sched.proc_count) - PEEK(sched.idle_count) - sched.unmanned_count;
    /* An idle P would take one more. */
    return reserve && busy > with_a_p && busy + (with_a_p == 0) + reserve > limit;
}

bool admission_should_close(void)
{
    return is_crowded() || threads_are_scarce();
}

bool admission_check(struct task *task)
{
    ASSERT_SCHED_LOCKED();
    bool scarce = threads_are_scarce();
    if (scarce) m_report_limit();
    bool paced = is_crowded() && !task->movable;
    if (scarce || (paced && scores[task->kind] >= SCORE_LONG && task->standing != STANDING_ADMITTED)) {
        list_push(&sched.held, task);
        return false;
    }
    if (paced && scores[task->kind]) scores[task->kind]--;
    return true;
}

void admission_hold_for_stack(struct task *task, int64_t now)
{
    REPORT_ONCE("tasks wait for a stack: no address space for another of %zuK; raise the limit or lower CEDE_STACK",
                stack_class_size(task->stack_class) >> 10);
    retry_stacks_at = now + STACK_RETRY;
    list_push(&sched.held, task);
}

void admission_note_turn(struct task *task)
{
    if (turns_since_admission < INT32_MAX) turns_since_admission++;
    if (task->keeps_thread && !task->fiber->has_computed)
        scores[task->kind] = (uint8_t)min64(scores[task->kind] + 2, SCORE_MOST);
}

static bool may_admit_a_long_one(int64_t now)
{
    int64_t turns = max64(TURNS_PER_ADMISSION, sched.queued_threads / THREADS_PER_EXTRA_TURN);
    /* The crowd may be yielding or blocking, and so finish no slice at all. */
    return turns_since_admission >= turns || now - admitted_at > 2 * turns * (settings.slice + sched.tick);
}

void admission_release(int64_t now)
{
    ASSERT_SCHED_LOCKED();
    /* Nothing is said while a creation seems stuck, and the wait may have begun then. */
    if ((sched.held.head && threads_are_scarce()) ||
        (sched.unmanned_count > sched.free_ms && sched.ms >= settings.max_threads))
        m_report_limit();
    if (!sched.held.head || threads_are_scarce() || now < retry_stacks_at) return;
    for (int i = 0; i < RELEASED_AT_ONCE && sched.held.head; i++) {
        struct task *task = sched.held.head;
        /* The running tasks may be queued by the time that this one is picked. */
        if (sched.queued_threads + PEEK(sched.proc_count) >= CROWD && scores[task->kind] >= SCORE_LONG) {
            if (!may_admit_a_long_one(now)) return;
            turns_since_admission = 0;
            admitted_at = now;
            task->standing = STANDING_ADMITTED;
        }
        list_push(&sched.ready.tasks, list_pop(&sched.held));
    }
}
