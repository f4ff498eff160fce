/* Near the thread limit nothing starts: the last threads are for tasks that have, since one of those may hold what the
 * others wait for. */
#include "core/sched/admission.h"

#include "core/base/settings.h"
#include "core/sched/ready.h"

#define STACK_RETRY (5 * CEDE_MS)

enum { RELEASED_AT_ONCE = 256 };

static int64_t retry_stacks_at;

void admission_report_limit(void)
{
    REPORT_ONCE("tasks wait for a thread: the limit of %d is reached; raise CEDE_MAXTHREADS", settings.max_threads);
}

void admission_update(void)
{
    int limit = sched.creation_failed ? m_count_all() : settings.max_threads;
    int reserve = limit < 4 ? 0 : (int)min64(max64(limit / 8, 1), 4);
    int without_p = m_count(M_WITHOUT_P) + m_count(M_QUEUED);
    /* With every P idle, one would take a thread more. */
    bool scarce = reserve && without_p && without_p + max64(m_count(M_RUNNING), 1) + reserve > limit;
    if (scarce != load_relaxed(sched.threads_are_scarce)) store_relaxed(sched.threads_are_scarce, scarce);
}

struct fiber *admission_start(struct p *p, struct task *task)
{
    bool scarce = load_relaxed(sched.threads_are_scarce);
    struct fiber *fiber = scarce ? NULL : fiber_obtain(&p->fibers, task->traits.stack_class);
    if (fiber) return fiber;
    if (!scarce)
        REPORT_ONCE("tasks wait for a stack: no address space for another of %zuK; raise the limit or lower CEDE_STACK",
                    stack_class_size(task->traits.stack_class) >> 10);
    sched_lock();
    if (!scarce) retry_stacks_at = os_now() + STACK_RETRY;
    bool must_report = scarce && !sched.creation_failed; /* then the spawner has said why */
    list_push(&sched.held, task);
    sched_unlock();
    if (must_report) admission_report_limit();
    return NULL;
}

void admission_release(int64_t now)
{
    if (load_relaxed(sched.threads_are_scarce) || now < retry_stacks_at) return;
    struct task_list released = {0};
    list_move(&released, &sched.held, RELEASED_AT_ONCE);
    ready_add(&released, now);
}
