/* Which queue a P serves next, and what a turn is charged.
 *
 * The order is: tasks that woke, and the P's own queue; the lender, if the P is on loan; tasks interrupted in their
 * first slice; the shared ready queue; tasks that have used up a slice. So that no class shuts out another, each of
 * the shared queues is served out of turn once it has been passed over for about a slice. */
#include "core/sched/turns.h"
#include "core/base/settings.h"
#include "core/base/trace.h"

#define DISPLACEABLE_AFTER CEDE_MS
/* A task that is served out of turn because of wake-ups is safe from them for this long. */
#define SHELTER (2 * CEDE_MS)

enum { PULLED_AT_MOST = 64 };

static bool returning_ran_last;

static struct class_queue *const queue_of[] = {
    [SOURCE_READY] = &sched.ready, [SOURCE_INTERRUPTED] = &sched.interrupted, [SOURCE_SPENT] = &sched.spent};

/* Null for a source whose tasks go through the P's run queue. */
static struct task_list *list_of(enum source source)
{
    if (source == SOURCE_RETURNING) return &sched.returning;
    return source > SOURCE_RETURNING ? &queue_of[source]->tasks : NULL;
}

static struct turn fresh_turn(struct m *m, uint64_t number, int64_t now)
{
    return (struct turn){.m = m, .number = number, .began = now, .displaceable_from = now + DISPLACEABLE_AFTER};
}

void turn_observe(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    struct m *m = PEEK(p->m);
    uint64_t number = LOAD_ACQUIRE(m->turn);
    /* turn_begin may have described a turn that is about to start. */
    if (p->turn.m != m || p->turn.number < number) p->turn = fresh_turn(m, number, now);
}

void turn_restart(struct p *p, int64_t now)
{
    p->turn.m = NULL;
    turn_observe(p, now);
}

/* Describes the turn that `task` is about to get; null stands for the next in the P's run queue. */
static void turn_begin(struct p *p, struct task *task, int64_t now)
{
    bool has_thread = task && task->keeps_thread;
    struct m *m = has_thread ? task->m : PEEK(p->m);
    p->turn = fresh_turn(m, PEEK(m->turn) + !has_thread, now);
}

void turn_shelter(struct p *p, int64_t now)
{
    p->turn.displaceable_from = now + min64(SHELTER, settings.slice);
}

static int64_t patience(void)
{
    return max64(settings.slice / PEEK(sched.proc_count), CEDE_MS);
}

static bool is_overdue(const struct class_queue *queue, int64_t now)
{
    return queue->due && queue->due <= now;
}

static enum source most_overdue(int64_t now)
{
    enum source overdue = SOURCE_NONE;
    for (enum source source = SOURCE_READY; source <= SOURCE_SPENT; source++) {
        struct class_queue *queue = queue_of[source];
        if (!queue) continue;
        if (!queue->tasks.head)
            queue->due = 0;
        else if (!queue->due)
            queue->due = now + patience();
        if (is_overdue(queue, now) && (!overdue || queue->due < queue_of[overdue]->due)) overdue = source;
    }
    return overdue;
}

/* Where a queued task stands: in which queue, and after whom. */
struct place {
    enum source source;
    struct task *before;
};

/* SOURCE_NONE if another P has taken it. Both searches are short: see handoff_borrow and queue_computing. */
static struct place find_lender(struct p *p)
{
    struct task *before = NULL, *task = sched.spent.tasks.head;
    for (; task && task->standing == STANDING_LENDER; before = task, task = task->next)
        if (task == p->lender) return (struct place){SOURCE_SPENT, before};
    for (before = NULL, task = sched.interrupted.tasks.head; task; before = task, task = task->next)
        if (task == p->lender) return (struct place){SOURCE_INTERRUPTED, before};
    return (struct place){SOURCE_NONE, NULL};
}

static bool loan_is_overdue(struct p *p, int64_t now)
{
    return p->lender && now - p->lent_at >= max64(settings.slice, CEDE_MS);
}

enum source turns_choose(struct p *p, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    if (p->lender && !find_lender(p).source) p->lender = NULL;
    /* The lender may still be running adrift, so no other long turn starts until it has finished its own. */
    enum source overdue = most_overdue(now);
    if (p->lender ? loan_is_overdue(p, now) : overdue) return p->lender ? SOURCE_LENDER : overdue;

    bool prompt = sched.woken.head || runq_length(&p->runq);
    if (sched.returning.head && !(prompt && returning_ran_last)) return SOURCE_RETURNING;
    if (prompt) return SOURCE_PROMPT;
    if (p->lender) return SOURCE_LENDER;
    if (sched.interrupted.tasks.head) return SOURCE_INTERRUPTED;
    struct task *spent = sched.spent.tasks.head;
    if (spent && spent->standing == STANDING_LENDER) return SOURCE_SPENT;
    if (sched.ready.tasks.head) return SOURCE_READY;
    return spent ? SOURCE_SPENT : SOURCE_NONE;
}

struct task *turns_peek(struct p *p, enum source source)
{
    if (source == SOURCE_LENDER) return p->lender;
    return list_of(source) ? list_of(source)->head : NULL;
}

static void pull_share(struct p *p, struct task_list *own, struct task_list *shared)
{
    size_t share = list_count(shared) / (size_t)PEEK(sched.proc_count) + 1;
    if (shared->head) runq_fill(&p->runq, own, shared, (size_t)min64((int64_t)share, PULLED_AT_MOST));
}

static void resume_computing(struct p *p, struct task *task, struct class_queue *queue, int64_t now)
{
    bool sheltered = p->lender ? loan_is_overdue(p, now)
                               : is_overdue(queue, now) && (sched.woken.head || list_count(&p->runq.woken));
    p->turn.began = now - task->fiber->charged;
    p->turn.displaceable_from = now;
    if (sheltered) turn_shelter(p, now);
    p->turn.origin = queue == &sched.spent ? TURN_FROM_SPENT : TURN_RESUMED;
    p->lender = NULL;
    queue->due = 0;
    p_spill(p);
    if (--sched.computing) return;
    /* Those that yielded have nobody left to wait behind. */
    for (struct task *yielder = sched.spent.tasks.head; yielder; yielder = yielder->next)
        yielder->standing = STANDING_NONE;
    list_move_all(&sched.ready.tasks, &sched.spent.tasks);
}

static struct task *take_task(struct p *p, struct place place, int64_t now)
{
    struct task *task = list_remove_after(list_of(place.source), place.before);
    turn_begin(p, task, now);
    if (task->standing >= STANDING_COMPUTING)
        resume_computing(p, task, place.source == SOURCE_SPENT ? &sched.spent : &sched.interrupted, now);
    task->standing = STANDING_NONE;
    return task;
}

struct task *turns_take(struct p *p, enum source source, int64_t now)
{
    ASSERT_SCHED_LOCKED();
    returning_ran_last = source == SOURCE_RETURNING;
    if (source == SOURCE_LENDER) return take_task(p, find_lender(p), now);
    if (list_of(source)) return take_task(p, (struct place){source, NULL}, now);
    turn_begin(p, NULL, now);
    p->turn.follows_pull = source == SOURCE_READY && !runq_length(&p->runq);
    pull_share(p, &p->runq.woken, &sched.woken);
    if (source == SOURCE_READY || (PEEK(p->look_around) && !p->lender)) {
        pull_share(p, &p->runq.ready, &sched.ready.tasks);
        sched.ready.due = 0;
    }
    return NULL;
}

struct task *turns_take_with_thread(struct p *p, int64_t now)
{
    for (enum source source = SOURCE_RETURNING; sched.queued_threads && source <= SOURCE_SPENT; source++)
        for (struct task *before = NULL, *task = list_of(source)->head; task; before = task, task = task->next)
            if (task->keeps_thread) return take_task(p, (struct place){source, before}, now);
    return NULL;
}

void turns_set_keeps_thread(struct task *task, bool keeps_thread)
{
    ASSERT_SCHED_LOCKED();
    sched.queued_threads += keeps_thread - task->keeps_thread;
    task->keeps_thread = keeps_thread;
}

static void queue_computing(struct task *task, struct class_queue *queue, enum standing standing, int64_t charged)
{
    task->standing = standing;
    task->fiber->charged = charged;
    sched.computing++;
    if (standing == STANDING_LENDER)
        list_push_front(&queue->tasks, task);
    else
        list_push(&queue->tasks, task);
}

void turns_end(struct p *p, struct task *task, enum ending ending, bool keeps_thread, int64_t now)
{
    turn_observe(p, now);
    turns_set_keeps_thread(task, keeps_thread);
    static const char *const endings[] = {
        [ENDING_LENT] = "lent its P", [ENDING_SPENT] = "preempted", [ENDING_YIELDED] = "yield"};
    if (TRACING) trace_turn_ends(p, endings[ending]);
    int64_t used = now - p->turn.began;
    bool from_spent = p->turn.origin == TURN_FROM_SPENT;
    if (from_spent) sched.spent.due = 0; /* the other classes have their chance now */
    if (ending == ENDING_YIELDED && !keeps_thread && sched.computing) {
        task->standing = STANDING_YIELDED;
        list_push(&sched.spent.tasks, task);
        return;
    }
    p_spill(p);
    if (ending == ENDING_LENT) {
        if (!p->lender) p->lent_at = now;
        p->lender = task;
        queue_computing(task, from_spent ? &sched.spent : &sched.interrupted,
                        from_spent ? STANDING_LENDER : STANDING_COMPUTING, used);
        return;
    }
    /* The signal comes on a tick, so a turn runs over; the next is that much shorter. */
    int64_t surplus = min64(max64(used - settings.slice, 0), min64(settings.slice * 3 / 4, 2 * sched.tick));
    queue_computing(task, &sched.spent, STANDING_COMPUTING, surplus);
    if (ending != ENDING_SPENT) return;
    /* A first turn hardly counts against the spent tasks, or a crowd of new ones would take twice as long to start. */
    if (!task->fiber->has_computed && sched.spent.due) sched.spent.due += used * 7 / 8 / PEEK(sched.proc_count);
    admission_note_turn(task);
    task->fiber->has_computed = true;
}

void turns_queue_adrift(struct task *task, bool computing)
{
    turns_set_keeps_thread(task, true);
    if (computing)
        queue_computing(task, task->fiber->blocked_while_computing ? &sched.spent : &sched.interrupted,
                        STANDING_COMPUTING, 0);
    else
        list_push(&sched.returning, task);
}

void turns_promote(struct task *before)
{
    struct task *task = list_remove_after(&sched.spent.tasks, before);
    task->fiber->charged = settings.slice;
    list_push(&sched.interrupted.tasks, task);
}
