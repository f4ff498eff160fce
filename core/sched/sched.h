/* What all Ps and Ms share.
 *
 * A switch or a spawn touches only its own P. Everything else happens under one lock: a P changing hands, an M going
 * to sleep or being called, and the shared queues. docs/design.md walks through it. */
#pragma once

#include "core/sched/m.h"
#include "core/sched/p.h"

/* The shared queues, as a summary that may be read without the lock. */
enum waiting { WAITING_WOKEN = 1, WAITING_READY = 2, WAITING_COMPUTING = 4 };

/* A shared queue that is served out of turn once it has been passed over for too long. */
struct class_queue {
    struct task_list tasks;
    int64_t due; /* 0 until it is passed over */
};

struct sched {
    /* Read on hot paths, written seldom. */
    atomic_uint waiting;
    atomic_int idle_count;
    atomic_int searching; /* spinning Ps, and the napping M; while there is one, new work wakes nobody */
    atomic_int proc_count;
    atomic_int procs_ever; /* procs[] beyond this have never been used */
    atomic_bool admission_is_closed;
    atomic_bool tracing;
    bool forked;
    _Atomic int64_t coarse_now; /* at most a look of sysmon's old, while a P is busy */
    ptrdiff_t errno_offset;
    uint64_t fp_modes;     /* that tasks start with */
    signal_mask task_mask; /* likewise */
    int64_t tick;

    struct lock lock OWN_CACHE_LINE;

    struct task_list woken;         /* by a timer, I/O or a plain thread */
    struct task_list returning;     /* from a call that blocked their thread */
    struct class_queue ready;       /* started by a plain thread, or left behind when a P changed hands */
    struct class_queue interrupted; /* in the middle of their first slice since they waited */
    struct class_queue spent;       /* have used up a slice, or yielded behind those that have */
    struct task_list held;          /* see admission.c */
    size_t computing;               /* queued tasks that stand as computing or as lenders */
    int queued_threads;

    struct p *idle, *unmanned;
    int unmanned_count;
    atomic_int procs_source;

    int ms, free_ms;
    atomic_int watchers;
    struct m *napper;
    bool cannot_create_ms; /* the last try failed, or this one is stuck */
    int creating_thread;   /* the spawner, while it is in pthread_create; else 0 */
    int64_t creating_since;
    LIST_HEAD(, m) spare;
    struct m *_Atomic m_records; /* every one that there has ever been; may be walked without the lock */

    struct task_cache plain_tasks; /* for plain threads */
    uint64_t plain_tasks_started;

    /* Done by sched_unlock, since a thread woken earlier would preempt the lock's holder. */
    struct m *to_wake;
    struct m *successor; /* one of those, which takes over from the thread that holds the lock */
    bool ring_watcher, wake_spawner, wake_sysmon;
};

struct counters {
    _Atomic uint64_t kept_thread, switched, borrowed, backstops, declined, cooperative, handoffs;
};

extern HIDDEN struct sched sched;
extern struct counters counters;

#define COUNT(counter) atomic_fetch_add_explicit(&counters.counter, 1, memory_order_relaxed)
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared
#define FOR_EACH_P(p) for (struct p *p = procs, *end_##p = procs + LOAD_ACQUIRE(sched.procs_ever); p < end_##p; p++)
#define ASSERT_SCHED_LOCKED() ASSERT(lock_is_held(&sched.lock))

static inline void sched_lock(void)
{
    lock_acquire(&sched.lock);
}

void sched_unlock(void);

/* What the shared queues hold now, as a set of `enum waiting`. sched.waiting has it as of the last unlock. */
static inline unsigned sched_survey(void)
{
    ASSERT_SCHED_LOCKED();
    return (sched.woken.head || sched.returning.head ? WAITING_WOKEN : 0) |
           (sched.ready.tasks.head ? WAITING_READY : 0) | (sched.computing ? WAITING_COMPUTING : 0);
}

static inline bool p_is_surplus(const struct p *p)
{
    return p->id >= PEEK(sched.proc_count);
}

static inline int sched_spinners(void)
{
    return PEEK(sched.searching) - (sched.napper != NULL);
}

/* ---- start.c ---- */

/* Reads the settings and makes the Ps, once. Starts no thread. Call outside the runtime. */
void runtime_configure(void);

/* That, and starts the runtime's threads. Returns 0 or an error, after which it may be called again. */
int runtime_start(void);

bool runtime_is_started(void);

/* ---- stats.c ---- */

/* By the P's holder, for a task that has been ready to run since then. */
void stats_note_delay(struct p *p, int64_t ready_at, unsigned weight);

/* Threads of the runtime's that are not Ms. */
int runtime_helper_threads(void);

/* ---- maxprocs.c ---- */

void maxprocs_init(void);

/* Reads the affinity and the limit again, if it is time. Sysmon only, so an idle process is never woken for it. */
void maxprocs_follow(int64_t now);

/* ---- schedule.c, steal.c ---- */

/* Runs tasks until the M has no P, or must end. */
void schedule(struct m *m);

/* Gives tasks that a timer, I/O or a plain thread woke to the scheduler. The caller holds no lock. */
void sched_submit_woken(struct task_list *tasks);

/* Only queues them, under the scheduler's lock. */
void sched_add_woken(struct task_list *tasks);

void sched_wake_helper_slow(void);

/* Call after adding to a P's run queue. */
static inline void sched_wake_helper(void)
{
    if (PEEK(sched.idle_count) && UNLIKELY(!PEEK(sched.searching))) sched_wake_helper_slow();
}

/* Spins for a moment, and says whether the P may have work now. If not, m->nap says whether to come back. */
bool steal_work(struct m *m);

/* Whether any P has a task queued. It takes each queue's lock, which is what stops a wake-up from being lost: a push
 * either is seen here, or sees what the caller did to sched.searching and sched.idle_count. */
bool steal_any_queued(void);
