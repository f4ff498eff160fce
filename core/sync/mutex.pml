/* The mutex's arming: mutex.c, and the inline unlock of cede_inline.h.
 *
 * Three threads take one mutex, the first of them twice, and a waiter for another mutex shares its slot. Any waiter may
 * turn out to be starving, and any vain unlock may be the one that takes the mark off. The claims: one holder at a
 * time, no waiter left asleep, and no count left in the slot. ARMED_FOR_GOOD rests on a pause, so it is left out.
 *
 * Under total store order a compare-and-swap is a fence even when it fails. C11 does not promise that.
 * Also passes with: NO_FENCE_BEFORE_RETRY */

#define THREADS 3

#define STATE 1
#define SLOT 2
#define BUCKET_LOCK 3
#define WORDS 4

#include "../base/store_buffers.pml"

#define ARMED_WAITERS 7
#define ARMED_FOR_NOW 8

mtype = { PARKED, STARVING, ON_ITS_WAY, WOKEN_TO_TRY, WOKEN_AS_OWNER };

/* Under the bucket's lock. */
byte queue[THREADS], queued;
mtype first_state = PARKED;

mtype result[THREADS];
byte holders, finished; /* for the assertions */

#define try_take() ATOMICALLY(taken = !memory[STATE]; memory[STATE] = true)
#define arm(change) ATOMICALLY(memory[SLOT] = memory[SLOT] + change)
#define finish() atomic { finished++; assert(finished <= THREADS || !(memory[SLOT] & ~ARMED_FOR_NOW)) }

inline leave_queue()
{
    d_step { queue[0] = queue[1]; queue[1] = queue[2]; queue[2] = 0; queued--; first_state = PARKED };
    if
#ifndef NO_ARMING_FOR_NEXT
    :: queued -> arm(1)
#endif
    :: else
    fi
}

inline arm_and_fence()
{
    ATOMICALLY(seen = memory[SLOT] & ARMED_FOR_NOW; memory[SLOT]++);
    if
    :: !seen ->
#ifndef NO_HEAVY_FENCE
        fence_heavy();
#endif
        ATOMICALLY(memory[SLOT] = memory[SLOT] | ARMED_FOR_NOW)
    :: else -> seen = 0
    fi
}

inline take_or_arm()
{
    try_take();
    if
    :: !taken ->
        arm_and_fence();
#ifndef NO_FENCE_BEFORE_RETRY
        fence();
#endif
#ifndef NO_RETRY_AFTER_ARMING
        try_take();
#endif
        if
        :: taken -> arm(-1)
        :: else
        fi
    :: else
    fi
}

inline wait_with()
{
    lock(BUCKET_LOCK);
    d_step { queue[queued] = me; queued++ };
    do
    :: if
        :: queue[0] == me -> take_or_arm()
        :: else
        fi;
        if
        :: taken -> leave_queue(); unlock(BUCKET_LOCK); break
        :: else -> unlock(BUCKET_LOCK)
        fi;
        if
        :: d_step { result[me] == WOKEN_AS_OWNER; result[me] = 0 }; break
        :: d_step { result[me] == WOKEN_TO_TRY; result[me] = 0 }
        fi;
        lock(BUCKET_LOCK);
        if
        :: first_state = PARKED
        :: first_state = STARVING
        fi
    od
}

inline wake_first()
{
    lock(BUCKET_LOCK);
    if
#ifdef NO_ON_ITS_WAY_CHECK
    :: queued ->
#else
    :: queued && first_state != ON_ITS_WAY ->
#endif
        arm(-1);
        if
        :: first_state == STARVING -> try_take()
        :: else
        fi;
        d_step { first_state = ON_ITS_WAY; seen = queue[0] };
        if
        :: taken -> leave_queue()
        :: else
        fi;
        unlock(BUCKET_LOCK);
        ATOMICALLY(result[seen] = (taken -> WOKEN_AS_OWNER : WOKEN_TO_TRY); taken = false; seen = 0)
    :: else -> unlock(BUCKET_LOCK)
    fi
}

inline mutex_unlock()
{
#ifdef NO_LIGHT_FENCE
    seen = LOAD(SLOT);
    store(STATE, false);
#else
    store(STATE, false);
    fence_light();
    seen = LOAD(SLOT);
#endif
    if
    :: seen ->
#ifndef NO_FENCE_WHEN_ARMED
        fence();
#endif
#ifndef NO_SLOT_RECHECK
        seen = LOAD(SLOT);
#endif
        if
        :: d_step { seen & ARMED_WAITERS; seen = 0 }; wake_first()
        :: seen == ARMED_FOR_NOW -> ATOMICALLY(memory[SLOT] = memory[SLOT] & ~ARMED_FOR_NOW; seen = 0)
        :: d_step { !(seen & ARMED_WAITERS); seen = 0 }
        fi
    :: else
    fi
}

proctype user(byte me; byte rounds)
{
    byte seen;
    bool taken;
    do
    :: rounds ->
        try_take();
        if
        :: !taken -> wait_with()
        :: else
        fi;
        atomic { assert(!holders); holders++; taken = false };
        d_step { holders--; rounds-- };
        mutex_unlock()
    :: else -> break
    od;
    finish()
}

/* It makes no plain store, so it needs no buffer. */
proctype neighbour()
{
    bool is_marked;
    d_step { is_marked = memory[SLOT] >= ARMED_FOR_NOW; memory[SLOT]++ };
    if
    :: !is_marked ->
#ifndef NO_FENCE_BEFORE_MARKING
        IS_DRAINED(0); IS_DRAINED(1); IS_DRAINED(2);
#endif
        memory[SLOT] = memory[SLOT] | ARMED_FOR_NOW
    :: else -> is_marked = false
    fi;
    memory[SLOT]--;
    finish()
}

init
{
    atomic {
        start_memory();
        run user(0, 2);
        run user(1, 1);
        run user(2, 1);
        run neighbour()
    }
}
