/* The scheduler's state: Ms (threads), Ps (the right to run tasks) and the queues that all Ps share.
 *
 * A switch or a spawn touches only its own P. Everything else happens under one lock: a P changing hands, an M going
 * to sleep or being called, and the shared queues. docs/design.md walks through it. */
#pragma once

#include "core/runq.h"
#include "core/stack.h"
#include "core/timer.h"

/* Why an M's task should look up when it next enters the runtime. */
enum notice {
    NOTICE_P_IN_DOUBT = 1, /* the P may have been taken; the answer is under the scheduler's lock */
    NOTICE_GIVE_WAY = 2,   /* at a yield point, if asked_turn is still the turn */
    NOTICE_AT_ANY_CALL = 4 /* and at any other call, keeping the thread */
};

/* Ms are never unmapped, so sysmon may read a stale one. */
struct m {
    struct p *_Atomic p; /* null while its task is adrift or queued, and while it is free */
    struct task *_Atomic task;
    _Atomic uint64_t turn; /* changes whenever `task` does, just after it, and whenever the task gives way */
    atomic_uint notice;
    ptrdiff_t exceptions_offset; /* of C++'s thread-local record; 0 without C++ */
    void *_Atomic scheduler_sp;

    /* Left by a task for the scheduler, which runs on the thread's own stack. */
    struct task *chosen;
    struct fiber *dead_fiber;
    bool must_end;

    /* Preemption; see preempt/request.c. */
    _Atomic uint64_t asked_turn;
    atomic_uint gate;
    atomic_bool signal_sent;
    atomic_bool put_off;
    atomic_bool at_the_door; /* it slept for a P, and will look at its notice before it uses one */
    _Atomic uint64_t blocking_calls;
    uint64_t urged_turn;
    int64_t urged_at_cpu_time;
    atomic_int urge_timer; /* negative until it has one */

    struct hog_watch {
        uint64_t turn;
        int64_t since;
        bool looked_at;
    } hog;                 /* the reporter's */
    struct m *next_record; /* in sched.m_records */
    int tid;               /* 0 while the record is unused */
    struct span signal_stack, storage;
    int64_t nap; /* how long to leave brisk Ps alone; 0 if it saw none */
    struct checked_context checked;

    /* Under the scheduler's lock. */
    bool is_free; /* it has neither a P nor a task */
    bool asleep;
    struct m *next, *previous; /* among the spare Ms, or the unused records */
    struct m *next_to_wake;
    atomic_uint wakeup;

    /* Set by whoever wakes it; see sched_unlock. */
    bool steered;
    struct cpu_mask own_cpus;
} OWN_CACHE_LINE;

/* What is known of the turn that a P is giving. A switch reads no clock, so most turns are timed from when somebody
 * first looked. */
struct turn {
    struct m *m;
    uint64_t number;
    int64_t began;
    int64_t displaceable_from;
    enum { TURN_FRESH, TURN_RESUMED, TURN_FROM_SPENT } origin;
    bool follows_pull; /* it is the first from a run queue that was empty, and was filled from the shared one */
};

struct p {
    struct runq runq;

    struct task_cache tasks OWN_CACHE_LINE;
    struct fiber_cache fibers;
    _Atomic uint64_t tasks_started, tasks_ended;
    uint64_t random;
    unsigned wakes; /* since the last that was timed */
    struct trace_ring *trace;

    atomic_bool look_around OWN_CACHE_LINE; /* the next pick must consider the shared queues */
    struct m *_Atomic m;
    uint16_t id;
    bool spinning; /* it is counted in sched.searching; its holder writes this */
    _Atomic uint64_t steals;
    _Atomic uint64_t hurried_call; /* see cede_blocking_begin */

    _Atomic uint64_t delays[CEDE_DELAY_BUCKETS] OWN_CACHE_LINE;

    struct timer_heap timers OWN_CACHE_LINE;
    struct timer_heap call_timers;

    /* Under the scheduler's lock. */
    struct p *next OWN_CACHE_LINE; /* among the idle or the unmanned */
    bool in_use;                   /* false for a surplus P, once it has been given up */
    struct task *lender;           /* whose turn goes on when the tasks that woke are done */
    int64_t lent_at;
    int64_t unmanned_since;
    struct turn turn;
};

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
    struct m *spare;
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

extern struct sched sched;
extern struct counters counters;
extern struct p procs[CEDE_MAX_PROCS];

#define COUNT(counter) atomic_fetch_add_explicit(&counters.counter, 1, memory_order_relaxed)
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared
#define FOR_EACH_P(p) for (struct p *p = procs, *end_##p = procs + LOAD_ACQUIRE(sched.procs_ever); p < end_##p; p++)
#define ASSERT_SCHED_LOCKED() ASSERT(lock_is_held(&sched.lock))

static inline void sched_lock(void)
{
    lock_acquire(&sched.lock);
}

void sched_unlock(void);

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

/* ---- procs.c: who holds each P. All under the scheduler's lock. ---- */

void procs_resize(int count);
void p_attach(struct p *p, struct m *m);

/* Parts the P from its M, and moves its run queue to the shared ones. */
void p_detach(struct p *p);

void p_spill(struct p *p);
void p_make_idle(struct p *p);
void p_stop_spinning(struct p *p);

/* Null if there is none. */
struct p *p_take_idle(void);
struct p *p_take_unmanned(void);

/* Finds a use for a P that has no M: a task that has a thread, a free M, or the idle list. */
void p_dispatch(struct p *p, int64_t now);

/* Hands the P to a task that was taken from a queue with its thread. */
void p_give(struct p *p, struct task *task);

/* Gives unmanned Ps that have waited too long for a free M to tasks that have a thread. */
void procs_reassign_unmanned(int64_t now);

/* Sets an idle P searching, or at the thread limit gives it to a task that has a thread. Says whether it could. */
bool procs_wake_one(void);

/* Finds a P for the tasks in sched.woken: one that is idle, or else one that is computing. */
void procs_serve_woken(void);

/* ---- turns.c: which queue a P serves next. All under the scheduler's lock. ---- */

enum source {
    SOURCE_NONE,
    SOURCE_PROMPT,
    SOURCE_READY,
    SOURCE_LENDER,
    SOURCE_RETURNING,
    SOURCE_INTERRUPTED,
    SOURCE_SPENT
};
enum ending { ENDING_LENT, ENDING_SPENT, ENDING_YIELDED };

enum source turns_choose(struct p *p, int64_t now);

/* The task that turns_take would return, or null where it would fill the P's run queue. */
struct task *turns_peek(struct p *p, enum source source);

struct task *turns_take(struct p *p, enum source source, int64_t now);

/* Takes the first queued task that has a thread, or null. */
struct task *turns_take_with_thread(struct p *p, int64_t now);

/* Ends the turn of the P's running task, and queues it. */
void turns_end(struct p *p, struct task *task, enum ending ending, bool keeps_thread, int64_t now);

/* Queues a task that lost its P while it slept. */
void turns_queue_adrift(struct task *task, bool computing);

/* Moves a task out of the spent queue, where it follows `before`, to run next for a short turn. */
void turns_promote(struct task *before);

void turns_set_keeps_thread(struct task *task, bool keeps_thread);

/* Notes that a task which has waited on its own thread has just got the P. */
void turn_restart(struct p *p, int64_t now);

/* Brings p->turn up to date. The P has an M. */
void turn_observe(struct p *p, int64_t now);

/* ---- admission.c: holding back tasks that have not started. All under the scheduler's lock. ---- */

/* Whether the task may start; if not, it has been held. */
bool admission_check(struct task *task);
void admission_hold_for_stack(struct task *task, int64_t now);
void admission_note_turn(struct task *task);
void admission_release(int64_t now);
bool admission_should_close(void);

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

/* ---- thread.c, idle.c, spawner.c, watch.c ---- */

void *m_main(void *m);

/* Under the scheduler's lock. */
void m_set_free(struct m *m);
void m_wake(struct m *m);
bool m_can_be_had(void);
void m_report_limit(void);
void m_call_one(void);
bool m_call_spare(void);

/* Strikes a free M off the count and puts its record by for reuse. Its thread must not touch it afterwards. */
void m_retire(struct m *m);

/* A record for a new M, counted as free; null when out of memory. */
struct m *m_new(void);

/* Drops the scheduler's lock, and sleeps with every signal blocked until the M has been given a P. */
void m_await_gift(struct m *m);

/* Waits as a free M, with every signal blocked, until it has a P. False if the thread should end instead. */
bool m_await_p(struct m *m);

enum { WATCHERS_MOST = 2 };

int spawner_start(size_t tls_size);
void spawner_wake(void);

/* Under the scheduler's lock. */
bool spawner_has_work(void);

extern int watch_poller, watch_bell;
extern atomic_bool watch_has_fds; /* or ever had */

int watch_open(void);

/* Collects the tasks whose timers or fds are ready; if `block`, it waits for some, or for watch_ring. */
void watch_collect(bool block, struct task_list *woken);
void watch_ring(void);
_Noreturn void watch_report_closed_fd(void);
