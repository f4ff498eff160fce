/* A task (Go's G) is a small descriptor. When it first runs it gets a fiber: a stack, with the rest of its state on
 * top. */
#pragma once

#include "core/base/sanitizers.h"

struct m;
struct p;
struct locals;

/* A place in a P's timer heap. */
struct timer {
    uint32_t index; /* TIMER_IDLE when in none */
    uint16_t heap;  /* the P's id */
};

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

    bool started;
    bool movable : 1;
    bool in_group : 1; /* then `wg` is the group's, and `fn` a cede_group_fn */
    uint8_t stack_class;
    uint16_t kind; /* a hash of its starter and function, for admission.c */

    /* Under the scheduler's lock. */
    bool keeps_thread; /* it is queued with its M */
    uint8_t standing;  /* enum standing */
};

_Static_assert(sizeof(struct task) == CACHE_LINE, "a million queued tasks cost a line each");

/* Why a task is in one of the shared queues. */
enum standing {
    STANDING_NONE,
    STANDING_ADMITTED, /* not started, and not to be held back again */
    STANDING_YIELDED,
    STANDING_COMPUTING,
    STANDING_LENDER, /* computing, and in the middle of its turn */
};

struct fiber {
    void *_Atomic sp;    /* the saved context; null while a thread is on this stack */
    atomic_bool guarded; /* see guard.c */
    atomic_bool packed;  /* or about to be; see pack.c */
    uint8_t stack_class;
    bool guard_is_lent;
    bool blocked_while_computing; /* on a lock, so that is not a wait that earns it a prompt turn */
    bool has_computed;            /* its task has been preempted before */
    unsigned lock_depth;
    struct wait *wait; /* what it is parked in */
    cede_chan *cancel; /* its group's cancellation channel; null outside a group and inside a shield */
    cede_group *group;
    unsigned shield_depth;
    struct locals *locals;
    cede_fn *fn;
    void *arg;
    cede_wg *wg;

    int64_t charged;        /* time that counts against its next turn */
    void *signal_frame;     /* while it is in the trampoline */
    int64_t stopped_at;     /* when it last gave way, or lost its P */
    uintptr_t entry_frame;  /* movable: the task's own frames lie below this */
    struct span own_module; /* movable: fn's module, once looked up */

    char *base, *top; /* of the stack; the guard is at the base */
    struct stack_chunk *chunk;
    struct fiber *next_free;
    TAILQ_ENTRY(fiber) borrowers;

    /* A packable task's fiber lies off its stack. */
    _Atomic int64_t packable_since; /* 0 unless it waits with all its records off the stack too */
    void *packed_copy;
    size_t packed_size;
    struct fiber *next_offered;
    atomic_bool offered;
    bool abandoned; /* its stack has gone while it was offered */

    struct checked_context checked;
};

/* Added to a stack class: packable tasks have stacks of their own, so that whole page tables come free. */
enum { STACK_PACKABLE = 64 };

static inline bool task_is_packable(struct task *task)
{
    return task->stack_class & STACK_PACKABLE;
}

/* The task that this thread runs; null on a plain thread, and in the scheduler. */
static inline struct task *task_current(void)
{
    return cpu_self();
}

/* For a started task that will run soon, and has waited long enough for its stack to have left the caches. */
static inline void task_prefetch(struct task *task)
{
    enum { LINES = 10 };
    for (int line = 0; line < LINES; line++) __builtin_prefetch((char *)task->fiber - line * CACHE_LINE, 1);
}

/* Whether the task has asked to stay on its thread even when it waits. */
static inline bool task_is_pinned(struct task *task)
{
    return PEEK(task->blocking_depth) | task->fiber->lock_depth;
}

/* cede_wg_go_with, where wg may be null, and may be a group's. */
int task_start(cede_wg *wg, bool in_group, cede_fn *fn, void *arg, const cede_opts *opts);

/* Runs the function of a group's task, and gives the group its result. */
void group_run_task(struct task *task);

/* Calls the task's function, and gives what it returns if it is a cede_group_fn. */
int task_call(struct task *task);

/* Calls the destructors of task-local values, and frees the table. */
void locals_destroy(struct locals **locals);

/* Where a fiber's first context starts. */
void task_fiber_main(void *fiber);

/* ---- task_pool.c ---- */

struct task_cache {
    struct task *free;
    unsigned count;
    struct task *spare_batch;
    uint64_t next_id;
};

enum { TASK_BATCH = 128, ID_BATCH = 1024 };

/* Calls `visit` for each descriptor in use, until it returns false; says whether it got through. Takes no lock. */
bool tasks_visit(bool (*visit)(struct task *task, void *arg), void *arg);

bool task_cache_refill(struct task_cache *cache);
void task_cache_overflow(struct task_cache *cache);
void task_cache_take_ids(struct task_cache *cache);

/* A descriptor with a new id, or null. */
static inline struct task *task_alloc(struct task_cache *cache)
{
    if (UNLIKELY(!cache->free) && !task_cache_refill(cache)) return NULL;
    if (UNLIKELY(cache->next_id % ID_BATCH == 0)) task_cache_take_ids(cache);
    struct task *task = cache->free;
    cache->free = task->next;
    cache->count--;
    __builtin_prefetch(task->next, 1);
    task->id = cache->next_id++;
    return task;
}

static inline void task_free(struct task_cache *cache, struct task *task)
{
    if (UNLIKELY(cache->count == TASK_BATCH)) task_cache_overflow(cache);
    task->id = 0; /* how a dump knows that it is free */
    task->started = false;
    atomic_thread_fence(memory_order_release);
    task->next = cache->free;
    cache->free = task;
    cache->count++;
}
