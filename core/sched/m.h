/* An M: one of the threads that run tasks. */
#pragma once

#include "core/base/lock.h"
#include "core/sched/meter.h"
#include "core/sched/task.h"

/* Changed under the scheduler's lock. */
enum m_state {
    M_UNUSED,    /* the record has no thread */
    M_STARTING,  /* its thread is being created, which may wait for a lock that a queued task holds */
    M_SEARCHING, /* free, and on its way to take a P that needs an M */
    M_POLLING,   /* free, in the netpoller */
    M_SPARE,     /* free, and asleep until it is called */
    M_RUNNING,   /* it has a P */
    M_WITHOUT_P, /* it has a task but no P, and runs on or is blocked */
    M_QUEUED,    /* it sleeps until its queued task is given a P */
    M_STATES
};

/* Why an M's task must take the slow path when it next enters the runtime. */
enum preempt_flag {
    PREEMPT_P_IN_DOUBT = 1, /* the P may have been retaken; the answer is under the scheduler's lock */
    PREEMPT_GIVE_WAY = 2,   /* at a yield point, if asked_schedtick is still the schedtick */
    PREEMPT_AT_ANY_CALL = 4 /* and at any other call, keeping the thread */
};

enum { CPU_TIMER_NONE = -1, CPU_TIMER_NO_THREAD = INT32_MIN };

/* Ms are never unmapped, so sysmon may read a stale one. */
struct m {
    struct p *_Atomic p;
    struct task *_Atomic task;
    _Atomic uint64_t schedtick; /* changes whenever `task` does, just after it, and whenever the task gives way */
    atomic_uint preempt_flags;
    ptrdiff_t exceptions_offset; /* of C++'s thread-local record; 0 without C++ */
    void *_Atomic scheduler_sp;

    /* Left by a task for the scheduler, which runs on the thread's own stack. */
    struct task *chosen;
    struct fiber *dead_fiber;
    bool must_end;

    signal_mask mask;                /* the thread's, unless its task carries an unread one */
    struct thread_copy *thread_copy; /* checkthreadstate's */

    atomic_uint vain_unlocks; /* see core/sync/mutex.c */

    struct meter meter;
    _Atomic int64_t charged_to_groups; /* its thread's CPU time, as far as groups have been charged for it */

    /* Preemption; see preempt/request.c. */
    _Atomic uint64_t asked_schedtick;
    atomic_uint gate;
    atomic_bool signal_sent;
    atomic_bool put_off;
    /* Set from the futex sleep until the M rechecks its preempt flags; meanwhile its P may be retaken. */
    atomic_bool is_waking;
    _Atomic uint64_t blocking_calls;
    uint64_t signalled_schedtick;
    int64_t ran_since_signal;
    struct {
        int64_t at, cpu_time;
    } last_look;
    int64_t visited_at;      /* its CPU time when sysmon last saw it without a P */
    int64_t still_since;     /* when sysmon first saw that CPU time */
    int64_t not_on_futex_at; /* its CPU time when sysmon last found that */
    /* The futex of the last pthread mutex or stream that its task asked for. */
    const void *_Atomic last_lock;
    struct lock cpu_timer_lock;
    atomic_int cpu_timer; /* negative while it has none */

    struct hog_watch {
        uint64_t schedtick;
        int64_t since;
        bool looked_at;
    } hog;                 /* the reporter's */
    struct m *next_record; /* in m_records */
    int tid;               /* 0 while the record has no thread */
    struct span signal_stack, storage;
    int64_t nap; /* how long to leave Ps that switch fast alone; 0 if it saw none */
    struct sanitizer_context sanitizer;
    struct span scheduler_stack; /* as ASan has it */

    /* Under the scheduler's lock. */
    enum m_state state;
    int64_t billed;        /* its thread's CPU time, as far as the policy has been told of it */
    struct share *held_by; /* whose task holds the thread, while it has no P */
    LIST_ENTRY(m) link;    /* among the spare Ms, or the unused records */
    struct m *next_to_wake;
    atomic_uint wakeup;
} OWN_CACHE_LINE;

/* Every record that there has ever been. It may be walked without a lock. */
extern struct m *_Atomic m_records;

/* How many Ms are in the state. Without the scheduler's lock, the answer is only a hint. */
int m_count(enum m_state state);

/* Spawner only, without the scheduler's lock: makes sure that there is an unused record. False when out of memory. */
bool m_reserve(void);

/* The rest need the scheduler's lock. */

/* Checks the change, and keeps the counts and lists. An M that is taken out of a sleep is woken by sched_unlock. */
void m_set_state(struct m *m, enum m_state state);

/* Takes the reserved record, as M_STARTING. */
struct m *m_new(void);

int m_count_all(void);

/* Those that have started, and have neither a P nor a task. */
int m_count_free(void);

/* Whether one more P could count on getting an M soon. */
bool m_can_be_had(void);

/* Wakes a spare M, if there is one. */
bool m_call_spare(void);
