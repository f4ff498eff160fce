#include "core/sched/policy.h"

/* Fresh tasks share a slice for this long at most, whatever CEDE_SLICE says. */
#define SHARED_SLICE_MAX (10 * CEDE_MS)
/* How long a task waits as a fresh one. Each time that this cuts into fork-join work, a path of stacks stays alive. */
#define FRESH_WAIT_MAX (30 * CEDE_MS)
/* For a slice that is given while light tasks wait. */
#define MINIMUM_RUN (2 * CEDE_MS)
/* Tasks that come closer together than this are one burst. */
#define BURST_GAP (200 * CEDE_US)
/* Each newcomer that turns out long in a crowd keeps the next waiting this much longer, up to a limit. */
#define CLOSING_STEP CEDE_MS
#define CLOSING_MAX (200 * CEDE_MS)

enum {
    CROWD = 100,        /* queued tasks */
    CROWD_THREADS = 50, /* of which so many have a thread */
    /* Above a fifth, so that a wait is under five rounds; below a quarter, so that jobs of four slices end as fast as
     * the backlog starts them. */
    GUARANTEED_PERCENT = 23,
    BATCH_MAX = 256, /* tasks that are counted out under the lock */
    BURST = 8,       /* fewer tasks than this are each tried on their own, even if one turns out long */
    LARGE_BURST = 32,
};

int64_t policy_shared_slice(struct policy *policy)
{
    return min64(policy->settings->slice, SHARED_SLICE_MAX);
}

static bool is_crowded(struct policy *policy)
{
    return policy->threads >= CROWD_THREADS && policy_count(policy) > CROWD;
}

/* In a crowd, one fresh task at a time may take a thread, and a pause follows each that turns out long. */
static bool is_closed(struct policy *policy, int64_t now)
{
    return is_crowded(policy) && (now < policy->closed_until || policy->queues[QUEUE_RESUMING].head);
}

static bool has_new(struct policy *policy, int64_t now)
{
    return policy->queues[QUEUE_NEW].head && !is_closed(policy, now);
}

bool policy_has_urgent(struct policy *policy, int64_t now)
{
    return policy->queues[QUEUE_LIGHT].head || has_new(policy, now);
}

size_t policy_count(struct policy *policy)
{
    size_t count = 0;
    for (enum queue queue = 0; queue < QUEUES; queue++) count += list_count(&policy->queues[queue]);
    return count;
}

/* ---- Queueing ---- */

/* The queue, for tasks that have waited since then to be added to. */
static struct task_list *fresh_queue(struct policy *policy, enum queue queue, int64_t since)
{
    if (!policy->queues[queue].head || since < policy->waiting_since[queue]) policy->waiting_since[queue] = since;
    return &policy->queues[queue];
}

/* A task that comes after a burst does not wait behind it; nor, while the queue is closed, behind those that have been
 * kept waiting. */
static void add_new(struct policy *policy, struct task_list *tasks, int64_t now)
{
    struct task_list *queue = &policy->queues[QUEUE_NEW];
    if (!tasks->head) return;
    if (list_count(queue) >= BURST && now - policy->last_new_at > BURST_GAP)
        list_move_all(fresh_queue(policy, QUEUE_READY, policy->waiting_since[QUEUE_NEW]), queue);
    policy->last_new_at = now;
    (is_closed(policy, now) ? list_move_all_to_front : list_move_all)(fresh_queue(policy, QUEUE_NEW, now), tasks);
}

static void add_resuming(struct policy *policy, struct task *task, int64_t slice_left, int64_t now)
{
    task->fiber->slice_left = slice_left;
    list_push(fresh_queue(policy, QUEUE_RESUMING, now), task);
}

static void add_to_backlog(struct policy *policy, struct task_list *tasks)
{
    policy->backlog_arrivals += list_count(tasks);
    list_move_all(&policy->queues[QUEUE_BACKLOG], tasks);
}

void policy_add_last(struct policy *policy, struct task *task)
{
    int64_t slice = account_renew(task, policy->settings->slice);
    if (!task->keeps_thread && load_relaxed(task->state) != TASK_PREEMPTED) {
        struct task_list alone = list_of(task);
        add_to_backlog(policy, &alone);
        return;
    }
    task->fiber->slice_left = slice;
    task->fiber->ticket = policy->backlog_arrivals + 1;
    list_push(&policy->queues[QUEUE_PREEMPTED], task);
}

bool policy_add(struct policy *policy, struct task *task, int64_t now)
{
    struct earnings earnings = policy_earnings(policy, now);
    enum grade grade = account_grade_at_wake(task, earnings);
    struct task_list alone = list_of(task);
    if (grade == GRADE_SPENT) {
        policy_add_last(policy, task);
        return false;
    }
    bool resumes = task->keeps_thread || (grade == GRADE_HEAVY && !is_crowded(policy));
    enum queue queue = grade == GRADE_LIGHT ? QUEUE_LIGHT : resumes ? QUEUE_RESUMING : QUEUE_NEW;
    if (queue == QUEUE_LIGHT) list_push(&policy->queues[queue], task);
    if (queue == QUEUE_RESUMING) add_resuming(policy, task, account_slice_left(task, earnings), now);
    if (queue == QUEUE_NEW) add_new(policy, &alone, now);
    return list_count(&policy->queues[queue]) == 1;
}

void policy_set_keeps_thread(struct policy *policy, struct task *task, bool keeps_thread)
{
    policy->threads += keeps_thread - task->keeps_thread;
    task->keeps_thread = keeps_thread;
}

void policy_add_first(struct policy *policy, struct task *task, int64_t now)
{
    task->fiber->slice_left = 0;
    list_push_front(fresh_queue(policy, QUEUE_RESUMING, now), task);
}

void policy_add_ready(struct policy *policy, struct task_list *tasks, int64_t waiting_since)
{
    list_move_all(fresh_queue(policy, QUEUE_READY, waiting_since), tasks);
}

size_t policy_extract(struct policy *policy, bool (*matches)(struct task *, void *), void *arg, size_t visits,
                      struct task_list *found)
{
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        struct task_list *list = &policy->queues[queue];
        for (struct task *before = NULL, *task = list->head, *next; task && visits; task = next, visits--) {
            next = task->next;
            if (matches(task, arg)) {
                policy->threads -= task->keeps_thread;
                list_push(found, list_remove_after(list, before));
            } else {
                before = task;
            }
        }
    }
    return visits;
}

static bool has_waited_too_long(struct policy *policy, enum queue queue, int64_t now)
{
    return policy->queues[queue].head && now - policy->waiting_since[queue] >= FRESH_WAIT_MAX;
}

static void demote_those_waiting_too_long(struct policy *policy, int64_t now)
{
    struct task_list *preempted = &policy->queues[QUEUE_PREEMPTED], later = {0};
    if (!preempted->head) policy->waiting_since[QUEUE_PREEMPTED] = now;
    if (has_waited_too_long(policy, QUEUE_READY, now)) add_to_backlog(policy, &policy->queues[QUEUE_READY]);
    if (!has_waited_too_long(policy, QUEUE_RESUMING, now)) return;
    /* They go before the preempted tasks if they came before them all. */
    if (policy->waiting_since[QUEUE_RESUMING] <= policy->waiting_since[QUEUE_PREEMPTED])
        list_move_all(&later, preempted);
    for (struct task *task; (task = list_pop(&policy->queues[QUEUE_RESUMING]));) {
        policy_add_last(policy, task);
        if (later.head) task->fiber->ticket = later.head->fiber->ticket;
    }
    list_move_all(preempted, &later);
}

/* ---- Guarantees ---- */

/* How many tasks of the backlog came before the first preempted task. One that is in the middle of its slice has the
 * ticket 0, and does not count. Only these may run, or a task could gain on a tight loop by napping. */
static size_t backlog_due(struct policy *policy)
{
    size_t count = list_count(&policy->queues[QUEUE_BACKLOG]);
    struct task *first = policy->queues[QUEUE_PREEMPTED].head;
    while (count && first && !first->fiber->ticket) first = first->next;
    if (!count || !first) return count;
    int64_t due = (int64_t)(first->fiber->ticket - 1 - (policy->backlog_arrivals - count));
    return (size_t)min64(max64(due, 0), (int64_t)count);
}

static bool may_run(struct policy *policy, enum lane lane)
{
    return lane == LANE_BACKLOG ? backlog_due(policy) : list_count(&policy->queues[QUEUE_PREEMPTED]);
}

/* The lane whose task came first; but a slice that has begun is finished first, and so is a crowd, while the
 * backlog's tasks keep turning out long. */
static enum lane next_in_arrival_order(struct policy *policy)
{
    struct task *first = policy->queues[QUEUE_PREEMPTED].head;
    bool is_rationed = is_crowded(policy) && !policy->batch;
    return first && (!first->fiber->ticket || is_rationed || !backlog_due(policy)) ? LANE_PREEMPTED : LANE_BACKLOG;
}

static enum lane most_owed(struct policy *policy)
{
    enum lane most = LANE_NONE; /* which is owed 0 */
    for (enum lane lane = LANE_PREEMPTED; lane < LANES; lane++)
        if (policy->lanes[lane].owed > policy->lanes[most].owed && may_run(policy, lane)) most = lane;
    return most;
}

/* For time that nobody else wanted. It is held against a lane for one slice only. */
static void pay_lane(struct policy *policy, enum lane lane, int64_t cpu_time)
{
    int64_t owed = policy->lanes[lane].owed;
    policy->lanes[lane].owed = max64(owed - cpu_time, min64(owed, -policy_shared_slice(policy)));
}

void policy_charge(struct policy *policy, struct slice *slice, int64_t cpu_time)
{
    /* What a slice runs over, or lends to the tasks that its own start or wake, does not delay the lane's next. */
    int64_t charged = min64(cpu_time, slice->chargeable), limit = policy_shared_slice(policy);
    slice->chargeable -= charged;
    for (enum lane lane = LANE_PREEMPTED; lane < LANES; lane++) {
        int64_t owed = policy->lanes[lane].owed + cpu_time * GUARANTEED_PERCENT / 100;
        bool wants_cpu = policy->lanes[lane].slices || may_run(policy, lane);
        policy->lanes[lane].owed = min64(owed, wants_cpu ? limit * (2 + policy->settings->procs) : 0);
    }
    if (slice->lane < LANE_PREEMPTED) return;
    if (!slice->is_guaranteed) pay_lane(policy, slice->lane, charged);
    size_t sharers = list_count(&policy->queues[QUEUE_PREEMPTED]) + list_count(&policy->queues[QUEUE_BACKLOG]) +
                     (size_t)(policy->lanes[LANE_PREEMPTED].slices + policy->lanes[LANE_BACKLOG].slices);
    add_relaxed(policy->progress, cpu_time / max64((int64_t)sharers, 1));
}

/* ---- Beginning a slice ---- */

/* Takes the task that follows `before`. */
static struct task *take_one(struct policy *policy, enum queue queue, struct task *before, struct run *run,
                             struct runq *q)
{
    struct task *task = list_remove_after(&policy->queues[queue], before);
    if (queue != QUEUE_LIGHT) run->length = task->fiber->slice_left;
    run->is_resumed = load_relaxed(task->state) == TASK_PREEMPTED;
    if (task->keeps_thread) return task;
    list_push(&q->tasks, task);
    return NULL;
}

static struct task *take_first_with_thread(struct policy *policy, struct slice *slice, struct run *run, struct runq *q)
{
    static const enum queue with_threads[] = {QUEUE_LIGHT, QUEUE_RESUMING, QUEUE_PREEMPTED};
    for (size_t i = 0; policy->threads && i < sizeof with_threads / sizeof *with_threads; i++) {
        enum queue queue = with_threads[i];
        for (struct task *before = NULL, *task = policy->queues[queue].head; task; before = task, task = task->next) {
            if (!task->keeps_thread) continue;
            if (queue == QUEUE_PREEMPTED) slice->lane = LANE_PREEMPTED;
            return take_one(policy, queue, before, run, q);
        }
    }
    return NULL;
}

static void take_ready(struct policy *policy, struct slice *slice, struct runq *q)
{
    if (policy->queues[QUEUE_READY].head) slice->waiting_since = policy->waiting_since[QUEUE_READY];
    list_move_all(&q->tasks, &policy->queues[QUEUE_READY]);
}

/* New tasks are taken all at once, so that those which come later can be told from them. */
static struct task *take_urgent(struct policy *policy, struct slice *slice, struct run *run, struct runq *q,
                                int64_t now)
{
    struct task_list *light = &policy->queues[QUEUE_LIGHT];
    if (light->head && light->head->keeps_thread &&
        !(has_new(policy, now) && has_waited_too_long(policy, QUEUE_NEW, now)))
        return take_one(policy, QUEUE_LIGHT, NULL, run, q);
    bool closed = is_closed(policy, now);
    int64_t share = closed ? 1 : min64((int64_t)list_count(light) / policy->settings->procs + 1, BATCH_MAX);
    while (share-- && light->head && !light->head->keeps_thread) list_push(&q->light, list_pop(light));
    q->unreached = (uint16_t)list_count(&q->light);
    if (closed) {
        slice->ends_at = now; /* so that what the light task starts or wakes comes back here */
        return NULL;
    }
    /* A few go among the light tasks, which preempt each other. Behind those, the first would never be reached. */
    struct task_list *new = &policy->queues[QUEUE_NEW];
    bool are_few = list_count(new) < BURST && !is_crowded(policy);
    if (are_few && q->light.head && !has_waited_too_long(policy, QUEUE_NEW, now)) {
        slice->newcomer = new->head;
        slice->newcomer_since = policy->waiting_since[QUEUE_NEW];
    }
    list_move(&q->tasks, new, are_few ? q->light.head != NULL : SIZE_MAX);
    list_move_all(&q->light, new);
    /* Light tasks alternate with the rest, and a task that has yielded must stay behind them all. */
    q->light_ran_last = false;
    if (list_count(&q->light) <= 1 && !policy->queues[QUEUE_RESUMING].head && !most_owed(policy))
        take_ready(policy, slice, q);
    return NULL;
}

static struct task *take_in_arrival_order(struct policy *policy, struct slice *slice, struct run *run, struct runq *q,
                                          int64_t now)
{
    if (slice->lane == LANE_PREEMPTED) return take_one(policy, QUEUE_PREEMPTED, NULL, run, q);
    size_t count = (size_t)min64((int64_t)backlog_due(policy), (int64_t)policy->batch + 1);
    bool takes_all = count >= BATCH_MAX && !policy->queues[QUEUE_PREEMPTED].head;
    list_move(&q->batch, &policy->queues[QUEUE_BACKLOG], takes_all ? SIZE_MAX : count);
    run->length = max64(account_slice_left(q->batch.head, policy_earnings(policy, now)), run->length / 4);
    return NULL;
}

/* However much a guarantee is owed, it takes short turns with the tasks that others are waiting for. Says whether this
 * turn is theirs. */
static bool take_turns(struct policy *policy, bool both_wait, int64_t turn, int64_t now)
{
    bool is_theirs = both_wait && policy->guarantee_yields_at && now >= policy->guarantee_yields_at;
    if (!both_wait || is_theirs)
        policy->guarantee_yields_at = 0;
    else if (!policy->guarantee_yields_at)
        policy->guarantee_yields_at = now + turn;
    return is_theirs;
}

static struct task *choose(struct policy *policy, struct slice *slice, struct run *run, struct runq *q, int64_t now)
{
    struct task *resuming = policy->queues[QUEUE_RESUMING].head;
    bool urgent = policy_has_urgent(policy, now), holds_lock = resuming && !resuming->fiber->slice_left;
    bool ready = policy->queues[QUEUE_READY].head && !is_closed(policy, now);
    enum lane owed = urgent || resuming || ready || is_crowded(policy) ? most_owed(policy) : LANE_NONE;
    /* Tasks that are urgent, or in the middle of a slice, may put a guarantee off until a whole slice is owed. */
    bool is_due = owed && (!(urgent || resuming) || policy->lanes[owed].owed >= policy_shared_slice(policy));
    int64_t turn = min64(MINIMUM_RUN, policy->settings->slice);
    if (take_turns(policy, is_due && (urgent || holds_lock), turn, now)) {
        slice->ends_at = now + turn / 2;
    } else if (is_due) {
        slice->lane = owed;
        slice->is_guaranteed = true;
        if (urgent) slice->protected_until = now + turn;
        return take_in_arrival_order(policy, slice, run, q, now);
    }
    if (urgent) return take_urgent(policy, slice, run, q, now);
    if (resuming) return take_one(policy, QUEUE_RESUMING, NULL, run, q);
    if (ready) take_ready(policy, slice, q);
    if (ready || !policy_count(policy)) return NULL;
    slice->lane = next_in_arrival_order(policy);
    return take_in_arrival_order(policy, slice, run, q, now);
}

void policy_begin_empty_slice(struct policy *policy, struct slice *slice, struct run *run, int64_t now)
{
    *slice = (struct slice){.lane = LANE_FRESH, .ends_at = now + policy_shared_slice(policy), .waiting_since = now};
    *run = (struct run){.began = now, .length = policy->settings->slice};
}

struct task *policy_begin_slice(struct policy *policy, struct slice *slice, struct run *run, struct runq *q,
                                bool threads_only, int64_t now)
{
    demote_those_waiting_too_long(policy, now);
    policy_begin_empty_slice(policy, slice, run, now);
    struct task *task =
        threads_only ? take_first_with_thread(policy, slice, run, q) : choose(policy, slice, run, q, now);
    if (task) policy_set_keeps_thread(policy, task, false);
    if (slice->lane == LANE_FRESH) return task;
    run->is_in_arrival_order = true;
    policy->lanes[slice->lane].slices++;
    int64_t length = max64(run->length, slice->protected_until - now);
    slice->chargeable = length + min64(policy->settings->tick / 2, length);
    /* It is paid for at once, or every P would see that the lane is owed a slice. */
    if (slice->is_guaranteed) policy->lanes[slice->lane].owed -= slice->chargeable;
    return task;
}

/* ---- Ending one ---- */

/* The few new tasks that take_urgent has put among the light ones are new again. Only those that were not reached get
 * their places back, or tasks that keep waking each other would stay in front. */
static void take_back_light(struct policy *policy, struct runq *q)
{
    struct task_list new = {0};
    for (size_t left = list_count(&q->light) < LARGE_BURST ? list_count(&q->light) : 0; left; left--) {
        struct task *task = list_pop(&q->light);
        list_push(task_grade(task) == GRADE_LIGHT ? &q->light : &new, task);
    }
    list_move_all_to_front(&q->born, &new);
    struct task_list unreached = {0};
    list_move(&unreached, &q->light, q->unreached);
    q->unreached = 0;
    list_move_all_to_front(&policy->queues[QUEUE_LIGHT], &unreached);
    list_move_all(&policy->queues[QUEUE_LIGHT], &q->light);
}

static void take_back(struct policy *policy, struct slice *slice, struct runq *q, bool was_running, int64_t now)
{
    runq_demote_next(q, &q->born);
    bool is_unfinished = was_running || q->born.head || q->tasks.head;
    /* A task from the backlog that is cut short has still taken its thread, or its stacks: that costs a whole slice. */
    bool costs_all = slice->lane == LANE_BACKLOG && is_unfinished;
    if (slice->is_guaranteed && !costs_all) policy->lanes[slice->lane].owed += slice->chargeable;
    if (!slice->is_guaranteed && costs_all) pay_lane(policy, LANE_BACKLOG, slice->chargeable);
    /* Batches grow while their tasks turn out quick, and shrink while some are not reached. */
    size_t next_batch =
        q->batch.head ? policy->batch / 2 : (size_t)min64(2 * (int64_t)policy->batch + 1, BATCH_MAX - 1);
    if (slice->lane == LANE_BACKLOG) policy->batch = was_running ? 0 : next_batch;
    if (slice->lane != LANE_FRESH) policy->lanes[slice->lane].slices--;
    slice->lane = LANE_NONE;

    take_back_light(policy, q);
    add_new(policy, &q->born, now);
    if (slice->newcomer && q->tasks.head == slice->newcomer)
        list_push_front(fresh_queue(policy, QUEUE_NEW, slice->newcomer_since), list_pop(&q->tasks));
    list_move_all_to_front(fresh_queue(policy, QUEUE_READY, slice->waiting_since), &q->tasks);
    list_move_all_to_front(&policy->queues[QUEUE_BACKLOG], &q->batch);
}

void policy_end_slice(struct policy *policy, struct slice *slice, struct runq *q, int64_t now)
{
    if (slice->lane) take_back(policy, slice, q, false, now);
}

static uint64_t quick_runs(struct task *task)
{
    return task_grade(task) == GRADE_NEW ? 0 : task->fiber->account.quick_runs;
}

/* Light tasks that woke together and now compute would each take a thread. One with a far longer record stays. */
static void demote_burst_of_light(struct policy *policy, struct task_list *light)
{
    struct task_list burst = {0};
    list_move_all(&burst, light);
    uint64_t usual_record = quick_runs(burst.head);
    for (struct task *task; (task = list_pop(&burst));) {
        if (quick_runs(task) > 2 * usual_record)
            list_push(light, task);
        else
            policy_add_last(policy, task);
    }
}

/* A fresh task has run for a whole slice, so those that waited behind it are a backlog. */
static void note_long_task(struct policy *policy, int64_t now)
{
    add_to_backlog(policy, &policy->queues[QUEUE_READY]);
    if (!is_crowded(policy) || now < policy->closed_until) return;
    bool follows_another = now - policy->closed_until < FRESH_WAIT_MAX + policy->closed_for;
    policy->closed_for = min64((follows_another ? policy->closed_for : 0) + CLOSING_STEP, CLOSING_MAX);
    policy->closed_until = now + policy->closed_for;
}

static int64_t slice_left(const struct run *run, int64_t now)
{
    return run->length - (now - run->began);
}

void policy_stop_run(struct policy *policy, struct slice *slice, const struct run *run, struct runq *q,
                     struct task *task, enum stop stop, int64_t now)
{
    int64_t left = stop == STOP_YIELDED ? 0 : slice_left(run, now);
    if (stop == STOP_DISPLACED) left = max64(left, 1);
    bool was_fresh = slice->lane == LANE_FRESH && stop != STOP_YIELDED;
    bool is_long = policy->settings->slice - left >= policy_shared_slice(policy);
    take_back(policy, slice, q, true, now);
    struct task_list *light = &policy->queues[QUEUE_LIGHT];
    if (was_fresh && is_crowded(policy) && list_count(light) >= LARGE_BURST) demote_burst_of_light(policy, light);
    if (was_fresh && is_long) note_long_task(policy, now);

    if (left <= 0) {
        policy_add_last(policy, task);
    } else if (!run->is_in_arrival_order && !is_long) {
        add_resuming(policy, task, left, now);
    } else {
        task->fiber->slice_left = left;
        task->fiber->ticket = 0;
        list_push_front(&policy->queues[QUEUE_PREEMPTED], task);
    }
}

/* ---- Ending one early ---- */

bool policy_should_switch(struct policy *policy, const struct slice *slice, bool at_tick, int64_t now)
{
    if (now >= slice->ends_at) return true;
    if (now < slice->protected_until) return false;
    if (policy->queues[QUEUE_LIGHT].head) return true;
    /* Those that are no fresher than the slice's own tasks can wait for a tick. */
    if (slice->lane == LANE_FRESH && !at_tick) return false;
    return has_new(policy, now) || (policy->queues[QUEUE_RESUMING].head && !slice->is_guaranteed);
}

int64_t policy_preempt_at(struct policy *policy, const struct slice *slice, const struct run *run, struct runq *q,
                          int64_t now)
{
    /* A task is left a moment to end by itself, unless it computes, or the last one from the backlog did. */
    bool computes = run->is_resumed || (run->is_in_arrival_order && slice->lane == LANE_BACKLOG && !policy->batch);
    int64_t soonest = max64(run->began + (computes ? 0 : LONG_RUN), slice->protected_until);
    bool is_fresh = slice->lane == LANE_FRESH;
    if (policy->queues[QUEUE_LIGHT].head || runq_has_light(q)) return soonest;
    if (has_new(policy, now) && !(is_fresh && is_crowded(policy))) return soonest;
    if (!policy->queues[QUEUE_RESUMING].head || slice->is_guaranteed) return CEDE_FOREVER;
    if (!is_fresh)
        return max64(soonest, run->began + LONG_RUN); /* or each short nap would cost two switches of thread */
    /* With a long CEDE_SLICE, a task stops being fresh before its slice ends. */
    int64_t stale_part = policy->settings->slice - policy_shared_slice(policy);
    return stale_part ? max64(soonest, run->began + run->length - stale_part) : CEDE_FOREVER;
}
