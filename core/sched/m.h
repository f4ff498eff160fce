/* An M: one of the threads that run tasks. */
#pragma once

#include "core/sched/task.h"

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
    LIST_ENTRY(m) link; /* among the spare Ms, or the unused records */
    struct m *next_to_wake;
    atomic_uint wakeup;

    /* Set by whoever wakes it; see sched_unlock. */
    bool steered;
    struct cpu_mask own_cpus;
} OWN_CACHE_LINE;

/* ---- thread.c, idle.c, spawner.c ---- */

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
