/* Going idle against making a task runnable: sched.c, dispatch.c, schedule.c, ready.h, runq.h, steal.c and idle.c.
 *
 * There are three Ps. The task on the first makes two tasks runnable, each through the run-next slot, its run queue or
 * the policy. The other two begin by looking for work. No task ever stops, and there is no sysmon. The claims:
 * when nothing more can happen, no task waits; and no task in the policy waits for the end of a nap.
 *
 * Each P has a thread of its own here, and so has the napper: an M can always be had. */

#define PS 3
#define THREADS 4
#define TASKS 2

#define SCHED_LOCK 1
#define IDLE_PS 2
#define SEARCHING 3
#define WAITING 4
#define RUNQ_NEXT 5 /* the first P's */
#define RUNQ_LOCK(p) (6 + (p))
#define RUNQ_TASKS(p) (9 + (p))
#define WORDS 12

#include "../base/store_buffers.pml"

mtype = { P_IDLE, P_NEEDS_M, P_RUNNING };

/* Under the scheduler's lock, but for a P's own `spinning`. */
mtype state[PS] = P_RUNNING;
bool spinning[PS];
byte policy_count, chosen;
bool has_napper, spinner_is_wanted;

byte started; /* for the assertions */

#define FIRST_IDLE (state[1] == P_IDLE -> 1 : (state[2] == P_IDLE -> 2 : 0))
#define SOME_P_NEEDS_M (state[1] == P_NEEDS_M || state[2] == P_NEEDS_M)
#define HAS_QUEUED(p) (LOAD(RUNQ_TASKS(p)) || ((p) == 0 && LOAD(RUNQ_NEXT)))

#ifdef NO_DISCOUNT_OF_NAPPER
#define SPINNERS LOAD(SEARCHING)
#else
#define SPINNERS (LOAD(SEARCHING) - has_napper)
#endif

/* ---- Under the scheduler's lock ---- */

/* Spin cannot undo an assignment that changes its own index, so the index is a variable. */
inline leave_idle(new_state)
{
    atomic { chosen = FIRST_IDLE; state[chosen] = new_state; chosen = 0; store(IDLE_PS, LOAD(IDLE_PS) - 1) }
}

/* A slice begins with one of the policy's tasks in the run queue, or with all of them. */
inline begin_slice(p)
{
    lock(RUNQ_LOCK(p));
    atomic {
        if
        :: store(RUNQ_TASKS(p), 1); policy_count--
        :: policy_count > 1 -> store(RUNQ_TASKS(p), policy_count); policy_count = 0
        fi
    };
    unlock(RUNQ_LOCK(p))
}

inline start_spinner()
{
    if
    :: FIRST_IDLE && !LOAD(SEARCHING) ->
        ATOMICALLY(spinning[FIRST_IDLE] = true; memory[SEARCHING]++; spinner_is_wanted = false);
        leave_idle(P_NEEDS_M)
    :: else -> spinner_is_wanted = false
    fi
}

inline publish_waiting()
{
    if
    :: (policy_count > 0) != LOAD(WAITING) ->
#ifdef NO_FENCE_IN_PUBLISH_WAITING
        store(WAITING, policy_count > 0)
#else
        ATOMICALLY(memory[WAITING] = policy_count > 0)
#endif
    :: else
    fi
}

inline sched_unlock()
{
    do
    :: publish_waiting();
        if
        :: policy_count && FIRST_IDLE && !SOME_P_NEEDS_M && !SPINNERS ->
            /* p_dispatch, for a task that has a thread or one that needs an M. */
            if
            :: d_step { policy_count--; started++ }; leave_idle(P_RUNNING)
            :: begin_slice(FIRST_IDLE); leave_idle(P_NEEDS_M)
            fi
        :: else -> break
        fi
    od;
    if
    :: spinner_is_wanted -> start_spinner()
    :: else
    fi;
    unlock(SCHED_LOCK)
}

inline stop_spinning()
{
    if
    :: spinning[me] -> ATOMICALLY(memory[SEARCHING]--; spinning[me] = false)
    :: else
    fi
}

inline check_queue(p)
{
    if
    :: !found && state[p] != P_IDLE ->
#ifdef NO_LOCK_IN_ANY_QUEUED
        found = HAS_QUEUED(p)
#else
        lock(RUNQ_LOCK(p));
        atomic { found = HAS_QUEUED(p); unlock(RUNQ_LOCK(p)) }
#endif
    :: else
    fi
}

/* steal_any_queued. The caller's own queue is empty. */
inline any_queued()
{
    check_queue(0);
    check_queue(PS - me)
}

inline make_idle()
{
    atomic { state[me] = P_IDLE; store(IDLE_PS, LOAD(IDLE_PS) + 1) };
    stop_spinning();
#ifndef NO_FENCE_IN_MAKE_IDLE
    fence();
#endif
#ifndef NO_RECHECK_IN_MAKE_IDLE
    if
    :: !LOAD(SEARCHING) -> any_queued(); d_step { spinner_is_wanted = spinner_is_wanted || found; found = false }
    :: else
    fi
#endif
}

/* ---- ready.h and ready.c ---- */

inline wake_idle_p_slowly()
{
    lock(SCHED_LOCK);
    start_spinner();
    sched_unlock()
}

inline wake_idle_p()
{
    if
    :: LOAD(IDLE_PS) ->
        if
        :: !LOAD(SEARCHING) -> wake_idle_p_slowly()
        :: else
        fi
    :: else
    fi
}

/* The caller holds the run queue's lock. */
inline demote_next()
{
    ATOMICALLY(found = memory[RUNQ_NEXT]; memory[RUNQ_NEXT] = false);
    if
    :: found -> atomic { store(RUNQ_TASKS(0), LOAD(RUNQ_TASKS(0)) + 1); found = false }
    :: else
    fi
}

inline push(p)
{
    lock(RUNQ_LOCK(p));
    atomic { store(RUNQ_TASKS(p), LOAD(RUNQ_TASKS(p)) + 1); unlock(RUNQ_LOCK(p)) }
}

inline push_next()
{
    if
    :: LOAD(RUNQ_NEXT) -> lock(RUNQ_LOCK(0)); demote_next(); unlock(RUNQ_LOCK(0))
    :: else
    fi;
#ifdef NO_EXCHANGE_IN_PUSH_NEXT
    store(RUNQ_NEXT, true)
#else
    ATOMICALLY(memory[RUNQ_NEXT] = true)
#endif
}

proctype submitter(byte me)
{
    byte task;
    bool found;
    for (task : 1 .. TASKS) {
        if
        :: push_next(); wake_idle_p()
        :: push(0); wake_idle_p()
        :: lock(SCHED_LOCK); policy_count++; sched_unlock()
        fi
    }
}

/* ---- schedule.c, steal.c and idle.c ---- */

inline pass_search_on()
{
    was_spinning = spinning[me];
    stop_spinning();
    if
    :: LOAD(IDLE_PS) ->
        if
#ifndef NO_WAITING_RECHECK_BY_SPINNER
        :: was_spinning && LOAD(WAITING) -> wake_idle_p_slowly()
#endif
        :: else ->
#ifndef NO_OWN_QUEUE_CHECK
            found = HAS_QUEUED(me);
#endif
            if
#ifndef NO_QUEUE_RECHECK_BY_SPINNER
            :: was_spinning -> any_queued()
#endif
            :: else
            fi;
            if
            :: found -> wake_idle_p()
            :: else
            fi
        fi
    :: else
    fi
}

/* Sets `found` if it took a task. */
inline pop(p)
{
    lock(RUNQ_LOCK(p));
    if
    :: p == 0 && !LOAD(RUNQ_TASKS(0)) -> demote_next()
    :: else
    fi;
    atomic {
        found = LOAD(RUNQ_TASKS(p)) > 0;
        if
        :: found -> store(RUNQ_TASKS(p), LOAD(RUNQ_TASKS(p)) - 1)
        :: else
        fi;
        unlock(RUNQ_LOCK(p))
    }
}

/* p_next_slice. The P may go to a task that has a thread. */
inline next_slice()
{
    lock(SCHED_LOCK);
    if
    :: policy_count -> begin_slice(me)
    :: policy_count ->
        d_step { policy_count--; started++; is_given_away = true };
#ifndef NO_SPINNER_FOR_ONE_GIVEN_AWAY
        spinner_is_wanted = spinner_is_wanted || spinning[me];
#endif
        stop_spinning()
    :: else
    fi;
    sched_unlock()
}

/* steal_work. It may give up at any point, and sets `found` if the P should look at its queue and the policy again. */
inline steal_work()
{
    if
    :: skip
    :: ATOMICALLY(memory[SEARCHING] = memory[SEARCHING] + !spinning[me]; spinning[me] = true);
        if
        :: LOAD(WAITING) -> found = true
        :: HAS_QUEUED(0) -> pop(0); if :: found -> push(me) :: else fi
        :: HAS_QUEUED(PS - me) -> pop(PS - me); if :: found -> push(me) :: else fi
        :: HAS_QUEUED(0) -> wants_nap = true
        :: skip
        fi
    fi
}

inline go_idle()
{
    lock(SCHED_LOCK);
    if
    :: wants_nap && !has_napper -> ATOMICALLY(has_napper = true; memory[SEARCHING]++; wants_nap = false)
    :: else -> wants_nap = false
    fi;
    make_idle();
    sched_unlock()
}

/* m_await_p */
inline await_p()
{
    atomic { state[me] == P_NEEDS_M && IS_DRAINED(me) && !memory[SCHED_LOCK]; lock(SCHED_LOCK); state[me] = P_RUNNING };
    sched_unlock()
}

/* find_task */
proctype searcher(byte me)
{
    bool found, was_spinning, wants_nap, is_given_away;
    do
    :: if
        :: HAS_QUEUED(me) -> pop(me)
        :: else
        fi;
        if
        :: found -> started++; found = false; pass_search_on(); break
        :: else
        fi;
        if
        :: LOAD(WAITING) -> next_slice()
        :: else ->
            steal_work();
            if
            :: found -> found = false
            :: else -> go_idle(); end_idle: await_p()
            fi
        fi;
        if
        :: is_given_away -> break
        :: else
        fi
    od
}

proctype napper(byte me)
{
end:
    do
    :: has_napper ->
        if
        :: skip
        :: skip -> timeout; assert(!policy_count)
        fi;
        lock(SCHED_LOCK);
        ATOMICALLY(has_napper = false; memory[SEARCHING]--);
#ifndef NO_SPINNER_AFTER_NAP
        start_spinner();
#endif
        sched_unlock()
    od
}

init
{
    atomic {
        start_memory();
        run submitter(0);
        run searcher(1);
        run searcher(2);
        run napper(3)
    };
    timeout && !has_napper;
    assert(started == TASKS)
}
