/* A fiber is a stack, with the state of the task that runs on it. It lies on top of that stack, and is reused with it.
 */
#pragma once

#include "core/base/sanitizers.h"

/* How a task has used the CPU lately. core/sched/account.h has the rules. */
struct cpu_account {
    int64_t used;       /* of its time slice */
    int64_t debt;       /* CPU time that waiting has not yet paid off */
    int64_t settled_at; /* when those two were brought up to date */
    int64_t progress;   /* the policy's, at that time */
    int64_t total;
    uint32_t quick_runs; /* in a row */
};

struct fiber {
    void *_Atomic sp;    /* the saved context; null while a thread is on this stack */
    atomic_bool guarded; /* see guard.c */
    atomic_bool packed;  /* or about to be; see pack.c */
    uint8_t stack_class;
    _Atomic uint8_t guard_loan; /* enum loan, in guard.c */

    /* The task's own. */
    unsigned lock_depth;
    unsigned locks_held;    /* the C library's, of every kind, with one that it is taking */
    unsigned pinning_locks; /* those among them that record their owner's thread */
    unsigned carries;       /* enum carried */
    unsigned shield_depth;
    unsigned interruptible_depth;
    struct wait *wait;           /* what it is parked in */
    struct cancellation *cancel; /* its group's; null outside a group and inside a shield */
    cede_group *group;
    struct locals *locals;
    cede_fn *fn;
    void *arg;
    cede_wg *wg;

    struct cpu_account account;

    struct stoppable *stoppable; /* the innermost call of cede_stoppable */
    struct cancel_hook {         /* see core/sync/cancel_hook.c */
        cede_fn *fn;
        void *arg;
        int state;
        unsigned serial, first_called; /* the count of hooks set, and of the first that was called; or 0 */
        TAILQ_ENTRY(cancel_hook) link;
    } hook;
    void *signal_frame;     /* while it is in the trampoline */
    int64_t stopped_at;     /* when it last gave way, or lost its P */
    uintptr_t entry_frame;  /* movable: the task's own frames lie below this */
    struct span own_module; /* movable: fn's module, once looked up */

    /* Each counts only if `carries` says so. */
    signal_mask mask;
    void *(*late_exceptions)(void);

    union {
        struct { /* the policy's, while the task is queued */
            int64_t slice_left;
            uint64_t ticket;
            struct share *queued_in; /* if it is queued with its thread */
        };
        struct { /* the pool's, while it has no task */
            struct fiber *next_free;
            struct { /* in the first fiber of a batch */
                struct fiber *next;
                unsigned size;
            } batch;
        };
    };

    char *base, *top; /* of the stack; the guard is at the base */
    struct stack_chunk *chunk;
    TAILQ_ENTRY(fiber) borrowers;

    /* A packable task's fiber lies off its stack. */
    _Atomic int64_t packable_since; /* 0 unless it waits with all its records off the stack too */
    void *packed_copy;
    struct fiber *next_offered;
    struct pack_hold *holds; /* only the task touches this, and the next */
    bool is_held_for_good;   /* a hold could not be recorded */
    atomic_bool offered;
    bool abandoned; /* its stack has gone while it was offered */
    uint32_t packed_size;

    struct sanitizer_context sanitizer;
};

/* Added to a stack class: packable tasks have stacks of their own, so that whole page tables come free. */
enum { STACK_PACKABLE = 64 };

/* Where a fiber's first context starts. It is set before the first task is. */
extern void (*fiber_entry)(void *fiber);
