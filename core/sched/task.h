/* A task (Go's G) is a small descriptor. When it first runs it gets a fiber: a stack, with the rest of its state on
 * top. */
#pragma once

#include "core/stack/fiber.h"

/* A place in a P's timer heap. */
struct timer {
    uint32_t index; /* TIMER_IDLE when in none */
    uint16_t heap;  /* the P's id */
};

/* Whoever holds the task changes its state: the task itself, its waker, or the holder of its queue. */
enum task_state {
    TASK_FREE,
    TASK_NEW,       /* queued, with no fiber yet */
    TASK_RUNNABLE,  /* queued after a wait or a yield */
    TASK_RUNNING,   /* its M has a P */
    TASK_WAITING,   /* parked, or about to be */
    TASK_PREEMPTED, /* queued; if its P was retaken, it runs on without one until a signal or a cede call stops it */
    TASK_WITHOUT_P, /* in no queue: its thread blocked, and lost the P */
};

enum { TASK_GROUP_BITS = 22 };

/* Descriptors are never unmapped, so sysmon may read a stale one. */
struct task {
    struct task *next; /* in whichever list holds it */
    union {
        struct { /* until it has started */
            cede_fn *fn;
            void *arg;
            cede_wg *wg;
        };
        struct {
            struct m *m; /* that runs it, or last did */
            struct fiber *fiber;
            struct timer timer;
        };
    };
    char *name;
    uint64_t id;

    /* Only the task writes these three. */
    atomic_uint off_depth;
    atomic_uint blocking_depth;
    atomic_bool inside; /* the runtime; a task that is not running is inside */

    _Atomic uint8_t state; /* enum task_state */
    _Atomic uint8_t grade; /* enum grade */
    bool keeps_thread;     /* it is queued with its M; under the scheduler's lock */

    /* Only the task changes these, and `group` never changes. */
    struct task_traits {
        unsigned stack_class : 7;
        unsigned movable : 1;
        unsigned has_gate : 1;            /* it is movable, or in a section that cancellation reaches by a signal */
        unsigned in_group : 1;            /* then `wg` is the group's, and `fn` a cede_group_fn */
        unsigned group : TASK_GROUP_BITS; /* the index of the CPU group that its time is charged to */
    } traits;
};

_Static_assert(sizeof(struct task) == CACHE_LINE, "a million queued tasks cost a line each");

#define STATE_BIT(state) (1U << (state))

ALWAYS_INLINE void task_set_state(struct task *task, enum task_state state)
{
    static const unsigned may_follow[] = {
        [TASK_FREE] = STATE_BIT(TASK_RUNNING),
        [TASK_NEW] = STATE_BIT(TASK_FREE),
        [TASK_RUNNABLE] =
            STATE_BIT(TASK_NEW) | STATE_BIT(TASK_RUNNING) | STATE_BIT(TASK_WAITING) | STATE_BIT(TASK_WITHOUT_P),
        [TASK_RUNNING] = STATE_BIT(TASK_RUNNABLE) | STATE_BIT(TASK_WAITING) | STATE_BIT(TASK_PREEMPTED),
        [TASK_WAITING] = STATE_BIT(TASK_RUNNING),
        [TASK_PREEMPTED] = STATE_BIT(TASK_RUNNING) | STATE_BIT(TASK_WITHOUT_P),
        [TASK_WITHOUT_P] = STATE_BIT(TASK_RUNNING),
    };
    ASSERT(may_follow[state] & STATE_BIT(load_relaxed(task->state)));
    store_release(task->state, state); /* a dump that sees that the task has started must see its fiber */
}

static inline bool task_has_started(struct task *task)
{
    return load_acquire(task->state) > TASK_NEW;
}

static inline bool task_is_packable(struct task *task)
{
    return task->traits.stack_class & STACK_PACKABLE;
}

/* The task that this thread runs; null on a plain thread, and in the scheduler. */
static inline struct task *task_current(void)
{
    return cpu_self();
}

/* For a task that will run soon, and has waited long enough for its stack to have left the caches. */
static inline void task_prefetch(struct task *task)
{
    enum { LINES = 11 };
    if (!task_has_started(task)) return;
    for (int line = -1; line < LINES - 1; line++) __builtin_prefetch((char *)task->fiber - line * CACHE_LINE, 1);
}

/* Whether the task must stay on its thread even when it waits. */
static inline bool task_is_pinned(struct task *task)
{
    return load_relaxed(task->blocking_depth) | task->fiber->lock_depth | task->fiber->pinning_locks;
}
