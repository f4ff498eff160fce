/* Retaking a P: retake.c against enter.h, idle.c, preempt/giveway.c and the attach of dispatch.c.
 *
 * One M makes CALLS calls into the runtime, in which it may switch tasks, give way or begin a section. Two other
 * threads retake its P and give it either of two Ps, for ever. The claim: a task inside the runtime keeps its P,
 * and so does one that is in a section. The comparison with run_schedtick only refuses more often, so it is left out.
 *
 * A task that clears the flag under the lock saves a taker's work, but safety does not depend on it.
 * Also passes with: SYMMETRIC_FENCES NO_CLEAR_BY_TASK */

#define THREADS 3
#define CALLS 2

#define SCHED_LOCK 1
#define M_P 2 /* 0, or the P's number */
#define M_TASK 3
#define SCHEDTICK 4
#define IN_DOUBT 5
#define IS_WAKING 6
#define WAKEUP 7
#define INSIDE(task) (8 + (task))
#define IN_SECTION(task) (10 + (task))
#define WORDS 12

#include "../base/store_buffers.pml"

mtype = { M_RUNNING, M_WITHOUT_P, M_QUEUED };
mtype m_state = M_RUNNING;
byte held = 1; /* the P whose `m` is the M, or 0 */
bool is_being_retaken[3];

bool must_keep_p; /* for the assertions */

/* ---- dispatch.c ---- */

inline detach()
{
    store(M_P, 0);
    d_step { held = 0; m_state = M_WITHOUT_P }
}

inline attach(p)
{
    held = p;
#ifdef NO_P_BEFORE_CLEAR
    ATOMICALLY(memory[IN_DOUBT] = false);
    store(M_P, p);
#else
    store(M_P, p);
    ATOMICALLY(memory[IN_DOUBT] = false);
#endif
    m_state = M_RUNNING
}

/* ---- The M ---- */

inline clear_doubt()
{
#ifdef NO_CLEAR_BY_TASK
    skip
#else
    ATOMICALLY(memory[IN_DOUBT] = false)
#endif
}

/* m_await_resumption */
inline await_resumption()
{
    do
    :: m_state == M_WITHOUT_P ->
        m_state = M_QUEUED;
        store(IS_WAKING, true);
        unlock(SCHED_LOCK);
        LOAD(WAKEUP);
        store(WAKEUP, false);
#if defined(NO_LIGHT_FENCE_ON_WAKING)
        in_doubt = LOAD(IN_DOUBT);
        store(IS_WAKING, false);
#elif defined(NO_FLAG_CHECK_ON_WAKING)
        store(IS_WAKING, false);
        in_doubt = false;
#else
        store(IS_WAKING, false);
        fence_light();
        in_doubt = LOAD(IN_DOUBT);
#endif
        if
        :: in_doubt -> lock(SCHED_LOCK)
        :: else -> break
        fi;
#ifdef NO_STATE_RECHECK_ON_WAKING
        unlock(SCHED_LOCK);
        break
#endif
    :: else ->
        clear_doubt();
        unlock(SCHED_LOCK);
        break
    od
}

/* give_way and join_queue, for a task that keeps its thread. */
inline give_way(yields)
{
    lock(SCHED_LOCK);
    if
    :: LOAD(M_P) ->
        clear_doubt();
        if
        :: yields -> store(SCHEDTICK, LOAD(SCHEDTICK) + 1); detach(); await_resumption()
        :: else -> unlock(SCHED_LOCK)
        fi
#ifndef NO_P_RECHECK_BY_TASK
    :: else -> await_resumption()
#else
    :: else -> unlock(SCHED_LOCK)
#endif
    fi
}

inline runtime_enter()
{
#if defined(NO_LIGHT_FENCE_ON_ENTRY)
    in_doubt = LOAD(IN_DOUBT);
    store(INSIDE(task), true);
#elif defined(NO_FLAG_CHECK_ON_ENTRY)
    store(INSIDE(task), true);
#else
    store(INSIDE(task), true);
    fence_light();
    in_doubt = LOAD(IN_DOUBT);
#endif
    if
    :: in_doubt -> give_way(false)
    :: else
    fi
}

#define use_p() atomic { assert(held && LOAD(M_P) == held); must_keep_p = true; in_doubt = false }

proctype m(byte me)
{
    bit task;
    bool in_doubt;
    byte call;
    for (call : 1 .. CALLS) {
        runtime_enter();
        use_p();
        if
        :: store(IN_SECTION(task), !LOAD(IN_SECTION(task)))
        :: !LOAD(IN_SECTION(task)) -> must_keep_p = false; give_way(true); use_p()
        :: !LOAD(IN_SECTION(task)) && !task ->
            /* m_set_task. The old task resumes on another M, and leaves the runtime there. */
            store(M_TASK, 1);
            store(SCHEDTICK, LOAD(SCHEDTICK) + 1);
            store(INSIDE(0), false);
            task = 1
        :: skip
        fi;
        must_keep_p = LOAD(IN_SECTION(task));
        store(INSIDE(task), false)
    }
}

/* ---- The takers ---- */

inline check_is_outside()
{
    if
    :: LOAD(IS_WAKING) -> may_take = true
    :: else -> may_take = !LOAD(INSIDE(task))
    fi
}

/* hold_outside, from the point at which it has the lock again. */
inline recheck()
{
    is_being_retaken[p] = false;
    if
#ifndef NO_OWNER_RECHECK
    :: held != p -> may_take = false
#endif
#ifndef NO_FLAG_RECHECK
    :: !LOAD(IN_DOUBT) -> may_take = false
#endif
    :: else ->
#ifndef NO_OUTSIDE_RECHECK
        check_is_outside();
#endif
#ifndef NO_SECTION_CHECK
        may_take = may_take && !LOAD(IN_SECTION(task));
#endif
#ifndef NO_SCHEDTICK_RECHECK
        may_take = may_take && LOAD(SCHEDTICK) == schedtick;
#endif
        if
        :: !may_take -> ATOMICALLY(memory[IN_DOUBT] = false)
        :: else
        fi
    fi
}

inline hold_outside()
{
    d_step { p = held; schedtick = LOAD(SCHEDTICK) };
    task = LOAD(M_TASK);
    check_is_outside();
    if
#ifndef NO_ONE_TAKER_AT_A_TIME
    :: is_being_retaken[p] -> may_take = false
#endif
    :: !may_take
    :: else ->
        ATOMICALLY(is_being_retaken[p] = true; memory[IN_DOUBT] = true);
        unlock(SCHED_LOCK);
#ifndef NO_HEAVY_FENCE
        fence_heavy();
#endif
        lock(SCHED_LOCK);
        recheck()
    fi
}

proctype taker(byte me)
{
    byte p, schedtick;
    bit task;
    bool may_take, must_wake;
    do
    :: lock(SCHED_LOCK);
        if
        :: held ->
            hold_outside();
            if
            :: may_take -> assert(!must_keep_p && held == p); detach()
            :: else
            fi
        :: else ->
            must_wake = m_state == M_QUEUED;
            select(p : 1 .. 2);
            attach(p)
        fi;
        atomic { unlock(SCHED_LOCK); p = 0; schedtick = 0; task = 0; may_take = false };
        if
        :: atomic { must_wake -> store(WAKEUP, true); must_wake = false }
        :: else
        fi
    od
}

init
{
    atomic {
        memory[M_P] = held;
        memory[INSIDE(1)] = true; /* a suspended task is inside */
        start_memory();
        run m(0);
        run taker(1);
        run taker(2)
    }
}
