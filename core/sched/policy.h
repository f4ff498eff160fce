/* The scheduling policy: which tasks get the next time slice, and when a slice ends early. docs/scheduling.md states
 * the contract that it keeps.
 *
 * The rule is that whoever has had the least CPU goes first. Tasks that have not used up a slice are *fresh*, and go
 * before those that have, which wait in arrival order. So that this starves nobody, a fresh task that has waited for
 * three slices, or behind a task that ran for a whole one, waits in arrival order too; and those who wait so are
 * guaranteed a fixed part of all CPU time.
 *
 * A preempted task keeps its thread. Once a crowd of threads is queued, tasks that have none get only their guaranteed
 * part, so that those which have one finish first.
 *
 * This module is pure: it takes no lock, reads no clock and makes no system call. Its caller holds the scheduler's
 * lock and that of any run queue that it passes, and says what time it is. tests/core/sched/simulator.c runs it in
 * virtual time. */
#pragma once

#include "core/sched/runq.h"

/* In the order in which they are served, guarantees aside. */
enum queue {
    QUEUE_LIGHT,     /* light tasks that have woken; they preempt */
    QUEUE_NEW,       /* tasks that have just been started or woken, and may be light; they preempt too */
    QUEUE_RESUMING,  /* fresh tasks in the middle of their slice */
    QUEUE_READY,     /* what run queues still held when their slices ended */
    QUEUE_PREEMPTED, /* tasks that compute, each with a ticket that gives its place among the backlog */
    QUEUE_BACKLOG,   /* all others that wait in arrival order; none has a thread */
    QUEUES
};

/* Which tasks a slice was given to, and so whose time it is. */
enum lane { LANE_NONE, LANE_FRESH, LANE_PREEMPTED, LANE_BACKLOG, LANES };

struct policy_settings {
    int64_t slice;
    int64_t tick; /* the kernel's */
    int procs;
};

struct policy {
    const struct policy_settings *settings;
    struct task_list queues[QUEUES];
    int64_t waiting_since[QUEUES]; /* since when each has not been empty */
    struct {
        int64_t owed; /* CPU time, under its guarantee */
        int slices;   /* going on now */
    } lanes[LANES];   /* of which the last two have a guarantee */
    int64_t last_new_at;
    int64_t guarantee_yields_at; /* 0 unless one is keeping urgent tasks waiting */
    uint64_t backlog_arrivals;
    size_t batch;             /* how many more tasks than one a slice takes from the backlog */
    int threads;              /* of queued tasks */
    int64_t closed_until;     /* in a crowd, fresh tasks that are not light wait until then */
    int64_t closed_for;       /* the length of that wait */
    _Atomic int64_t progress; /* the CPU time that a tight loop would have had; read without the lock */
};

/* A P's time slice. The tasks in its run queue share it. */
struct slice {
    enum lane lane;
    bool is_guaranteed;
    int64_t chargeable;      /* how much more of its time counts as its lane's */
    int64_t ends_at;         /* at the first switch from then on */
    int64_t protected_until; /* its minimum run time */
    int64_t waiting_since;   /* since when its run queue has not been empty */
    /* The new task that runs after the first light one. If the slice ends before it, it is still new, for a while. */
    struct task *newcomer;
    int64_t newcomer_since;
};

/* One task's time on a P. */
struct run {
    int64_t began, length;
    bool is_resumed;          /* the task is known to compute */
    bool is_in_arrival_order; /* it is the first in a slice that is not the fresh lane's */
};

enum stop {
    STOP_PREEMPTED,
    STOP_YIELDED,
    STOP_DISPLACED, /* its P is retaken for a wake-up. It is still running, so it keeps its place until it stops. */
};

/* ---- Queueing a task ---- */

/* A task that has been started or woken; or, with its thread, one that has come back from a call that blocked. Says
 * whether it may preempt, and is the first of its kind: the P that comes for it will take those that follow. */
bool policy_add(struct policy *policy, struct task *task, int64_t now);

/* Behind every task that waits in arrival order. */
void policy_add_last(struct policy *policy, struct task *task);

/* Counts or uncounts the thread of a task that is queued, or is about to be. */
void policy_set_keeps_thread(struct policy *policy, struct task *task, bool keeps_thread);

/* For a started task that holds a lock which others wait for: it runs next, for a moment. */
void policy_add_first(struct policy *policy, struct task *task, int64_t now);

/* For tasks out of a run queue whose slice goes on. */
void policy_add_ready(struct policy *policy, struct task_list *tasks, int64_t waiting_since);

/* Moves the tasks that match to `found`, and uncounts their threads. Returns how many of the visits are left. */
size_t policy_extract(struct policy *policy, bool (*matches)(struct task *, void *), void *arg, size_t visits,
                      struct task_list *found);

/* ---- Slices ---- */

/* Begins a slice, and describes its first run. Returns the task if that has a thread; else fills the run queue, which
 * is empty, with whatever is waiting. With `threads_only` it picks no task that needs a thread. */
struct task *policy_begin_slice(struct policy *policy, struct slice *slice, struct run *run, struct runq *q,
                                bool threads_only, int64_t now);

/* Begins one for tasks that the P has yet to find. */
void policy_begin_empty_slice(struct policy *policy, struct slice *slice, struct run *run, int64_t now);

/* Ends a slice, if one is going on, and takes back all that the run queue holds. */
void policy_end_slice(struct policy *policy, struct slice *slice, struct runq *q, int64_t now);

/* The same, while a task is running, which is queued. */
void policy_stop_run(struct policy *policy, struct slice *slice, const struct run *run, struct runq *q,
                     struct task *task, enum stop stop, int64_t now);

/* Notes CPU time that was used in the slice. */
void policy_charge(struct policy *policy, struct slice *slice, int64_t cpu_time);

/* Whether the slice should end at its next switch. That is asked whenever a task is added, and at sysmon's ticks. */
bool policy_should_switch(struct policy *policy, const struct slice *slice, bool at_tick, int64_t now);

/* When the running task should lose its P to one that has woken, if nothing changes; CEDE_FOREVER for never. */
int64_t policy_preempt_at(struct policy *policy, const struct slice *slice, const struct run *run, struct runq *q,
                          int64_t now);

/* ---- Looking ---- */

size_t policy_count(struct policy *policy);

/* Whether it holds a task that would preempt. */
bool policy_has_urgent(struct policy *policy, int64_t now);

/* How long fresh tasks share a slice. */
int64_t policy_shared_slice(struct policy *policy);

/* Needs no lock. */
static inline struct earnings policy_earnings(struct policy *policy, int64_t now)
{
    return (struct earnings){now, load_relaxed(policy->progress), policy->settings->slice};
}
