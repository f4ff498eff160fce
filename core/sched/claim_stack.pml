/* Claiming a stack: switch.h and the `run` of schedule.c, against the thread that is still on it, and against the guard
 * evictor and the packer of core/stack/.
 *
 * Two Ms run two tasks, and each parks twice. A task is runnable from before it leaves its stack. A third thread
 * evicts the first task's guard or packs its stack, for ever. The claims: a stack has one thread at most; it has its
 * guard and its bytes while it has one; no stack is packed while a waker may write to it; and nobody waits for ever.
 *
 * Also passes with: SYMMETRIC_FENCES */

#define THREADS 3
#define PARKS 2

#define GUARD_LOCK 1
#define PACK_LOCK 2
#define PACKABLE_SINCE 3 /* of the first fiber */
#define SP(fiber) (4 + (fiber))
#define GUARDED(fiber) (6 + (fiber))
#define PACKED(fiber) (8 + (fiber))
#define LOAN 10 /* of the first fiber */
#define WORDS 11

#include "../base/store_buffers.pml"

#define NONE 2

#define LOAN_NONE 0
#define LOAN_LISTED 1
#define LOAN_ENDING 2

bool is_runnable[2];
bool has_copy;

/* For the assertions. The last three are about the first fiber. */
bool has_thread[2];
bool has_guard = true, has_bytes = true, has_records_on_stack;

/* ---- The Ms ---- */

#define read_marks() guarded = LOAD(GUARDED(next)); packed = LOAD(PACKED(next))

/* fiber_claim. Without the light fence, the compiler may read the marks first. */
inline claim()
{
#ifdef NO_SP_CHECK
    sp = true;
#else
    sp = LOAD(SP(next));
#endif
#ifdef NO_LIGHT_FENCE
    read_marks();
#endif
    if
    :: sp -> store(SP(next), false)
    :: else
    fi;
#ifndef NO_LIGHT_FENCE
    fence_light()
#endif
}

#ifdef NO_LIGHT_FENCE
#define IS_GUARDED guarded
#define IS_PACKED packed
#else
#define IS_GUARDED LOAD(GUARDED(next))
#define IS_PACKED LOAD(PACKED(next))
#endif

/* cpu_switch publishes the old stack only once it has left it. */
inline leave_stack()
{
#ifdef NO_LEAVE_BEFORE_PUBLISHING
    store(SP(self), true);
    has_thread[self] = false
#else
    has_thread[self] = false;
    store(SP(self), true)
#endif
}

inline enter_stack()
{
    d_step {
        assert(!has_thread[next] && (next || (has_guard && has_bytes)));
        has_thread[next] = true;
        self = next;
        sp = false
    }
}

/* A run queue's lock makes this a read-modify-write. */
inline pop_other_than(fiber)
{
    ATOMICALLY(next = (is_runnable[1 - fiber] -> 1 - fiber : NONE); is_runnable[1 - fiber] = false)
}

inline pack_restore()
{
    lock(PACK_LOCK);
    store(PACKABLE_SINCE, false);
    store(PACKED(0), false);
    d_step { has_bytes = has_bytes || has_copy; has_copy = false };
    unlock(PACK_LOCK)
}

inline loan_begin()
{
    lock(GUARD_LOCK);
    store(GUARDED(0), true);
    store(LOAN, LOAN_LISTED);
    unlock(GUARD_LOCK)
}

inline guard_lend()
{
#ifdef NO_WAIT_FOR_EVICTOR
    guarded = LOAD(LOAN) == LOAN_LISTED;
#else
    d_step { LOAD(LOAN) != LOAN_ENDING; guarded = LOAD(LOAN) == LOAN_LISTED };
#endif
    if
    :: !guarded -> has_guard = true; loan_begin()
    :: else -> guarded = false
    fi
}

/* On the scheduler's own stack, which is the only place where a thread waits for another's. */
inline run_next()
{
#ifndef NO_SP_CHECK
    LOAD(SP(next));
#endif
    claim();
    assert(sp);
#ifndef NO_PACKED_CHECK_IN_RUN
    if
    :: IS_PACKED -> pack_restore(); guarded = LOAD(GUARDED(next))
    :: else
    fi;
#endif
#ifndef NO_GUARD_CHECK_IN_RUN
    if
    :: !IS_GUARDED -> guard_lend()
    :: else
    fi;
#endif
    enter_stack()
}

inline switch_from()
{
    if
    :: next != NONE ->
#ifdef NO_WAIT_IN_SCHEDULER
        LOAD(SP(next));
#endif
        claim()
    :: else
    fi;
    if
    :: sp ->
        if
#ifndef NO_GUARD_CHECK_IN_SWITCH
        :: !IS_GUARDED -> store(SP(next), true); sp = false
#endif
        :: else ->
            if
#ifndef NO_PACKED_CHECK_IN_SWITCH
            :: IS_PACKED -> store(SP(next), true); sp = false
#endif
            :: else
            fi
        fi
    :: else
    fi;
    leave_stack();
    if
    :: sp -> enter_stack()
    :: else ->
        if
        :: next == NONE ->
end_idle:
            if
            :: d_step { IS_DRAINED(me) && is_runnable[0]; is_runnable[0] = false; next = 0 }
            :: d_step { IS_DRAINED(me) && is_runnable[1]; is_runnable[1] = false; next = 1 }
            fi
        :: else
        fi;
        run_next()
    fi
}

proctype m(byte me)
{
    byte self = me, next, parks;
    bool sp, guarded, packed;
    for (parks : 1 .. PARKS) {
        /* The park of wait.c. */
        if
        :: self == 0 -> ATOMICALLY(memory[PACKABLE_SINCE] = true)
        :: self == 0 -> has_records_on_stack = true
        :: else
        fi;
        ATOMICALLY(is_runnable[self] = true);
        pop_other_than(self);
        switch_from();
        if
        :: self == 0 -> has_records_on_stack = false; store(PACKABLE_SINCE, false)
        :: else
        fi
    }
}

/* ---- core/stack/ ---- */

inline evict_some()
{
    lock(GUARD_LOCK);
    if
    :: LOAD(LOAN) == LOAN_LISTED ->
        store(LOAN, LOAN_ENDING);
        store(GUARDED(0), false);
        unlock(GUARD_LOCK);
#ifndef NO_HEAVY_FENCE_IN_EVICTOR
        fence_heavy();
#endif
        if
#ifndef NO_SP_RECHECK_IN_EVICTOR
        :: !LOAD(SP(0)) -> loan_begin()
#endif
        :: else -> d_step { assert(!has_thread[0]); has_guard = false }; store(LOAN, LOAN_NONE)
        fi
    :: else -> unlock(GUARD_LOCK)
    fi
}

inline pack()
{
    lock(PACK_LOCK);
    store(PACKED(0), true);
#ifndef NO_HEAVY_FENCE_IN_PACKER
    fence_heavy();
#endif
    if
#ifndef NO_SP_RECHECK_IN_PACKER
    :: !LOAD(SP(0)) -> store(PACKED(0), false)
#endif
    :: else ->
        if
#ifndef NO_PACKABLE_RECHECK
        :: !LOAD(PACKABLE_SINCE) -> store(PACKED(0), false)
#endif
        :: else ->
            /* copy_out and stacks_vacate */
            store(LOAN, LOAN_NONE);
            store(GUARDED(0), false);
            d_step {
                assert(!has_thread[0] && !has_records_on_stack);
                has_copy = true;
                has_guard = false;
                has_bytes = false
            }
        fi
    fi;
    unlock(PACK_LOCK)
}

/* It stops when it likes, so that an M that waits for ever shows as a deadlock. */
proctype reclaimer(byte me)
{
    do
    :: evict_some()
    :: LOAD(PACKABLE_SINCE) -> if :: !LOAD(PACKED(0)) -> pack() :: else fi
    :: break
    od
}

init
{
    atomic {
        memory[LOAN] = LOAN_LISTED;
        memory[GUARDED(0)] = true;
        memory[GUARDED(1)] = true;
        has_thread[0] = true;
        has_thread[1] = true;
        start_memory();
        run m(0);
        run m(1);
        run reclaimer(2)
    }
}
