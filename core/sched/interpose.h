/* cede defines the C library's calls that change a thread's state, so that it sees which task makes the change. Each
 * definition is weak, and passes the call on to the one that it hides.
 *
 * Those of locks, masks and locales take effect all together or not at all, as process_counts_locks says: a lock that
 * was counted and an unlock that was not would pin a task for ever. The C library wins when cede arrives by dlopen, and
 * a sanitizer that is linked statically wins over the static library. */
#pragma once

#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <threads.h>
#include <unwind.h>

#include "core/base/process.h"
#include "core/sched/task.h"

/* What siglongjmp is called under _FORTIFY_SOURCE. */
_Noreturn void __longjmp_chk(sigjmp_buf target, int value); // NOLINT(bugprone-reserved-identifier)

// clang-format off
#define INTERPOSED_CALLS(X) \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_timedlock) X(pthread_mutex_clocklock) \
    X(pthread_mutex_unlock) \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_timedrdlock) X(pthread_rwlock_clockrdlock) \
    X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock) X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockwrlock) \
    X(pthread_rwlock_unlock) \
    X(pthread_spin_lock) X(pthread_spin_trylock) X(pthread_spin_unlock) \
    X(mtx_lock) X(mtx_trylock) X(mtx_timedlock) X(mtx_unlock) \
    X(flockfile) X(ftrylockfile) X(funlockfile) \
    X(pthread_sigmask) X(sigprocmask) X(sigblock) X(sigsetmask) X(sighold) X(sigrelse) X(uselocale) \
    /* Each of the rest is of use by itself. */ \
    X(siglongjmp) X(__longjmp_chk) X(pthread_exit) X(thrd_exit) X(_Unwind_RaiseException) X(_Unwind_DeleteException) \
    X(pthread_once) X(call_once)
// clang-format on

#define AS_CALL_INDEX(name) CALL_##name,
enum interposed_call { INTERPOSED_CALLS(AS_CALL_INDEX) CALL_COUNT, CALLS_NEEDED_TOGETHER = CALL_siglongjmp };

#define AS_OWN_DECLARATION(name) HIDDEN __typeof__(name) own_##name;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
INTERPOSED_CALLS(AS_OWN_DECLARATION)
#pragma GCC diagnostic pop

/* Begins cede's definition of a call. */
#define INTERPOSE(type, name, ...)                                                                                     \
    extern __typeof__(name)(name) __attribute__((weak, alias("own_" #name), visibility("default")));                   \
    type own_##name(__VA_ARGS__)

extern HIDDEN void *_Atomic interposed_next[CALL_COUNT];

/* Fills that table, and gives one entry. */
__attribute__((cold)) void *interpose_find_next(enum interposed_call call);

ALWAYS_INLINE void *interpose_next(enum interposed_call call)
{
    void *next = load_relaxed(interposed_next[call]);
    return LIKELY(next) ? next : interpose_find_next(call);
}

/* The definition that cede's hides. */
#define NEXT(name) ((__typeof__(name) *)interpose_next(CALL_##name))

/* The same where interposed_fiber has given one, since the table is full by then. */
#define FOUND_NEXT(name) ((__typeof__(name) *)load_relaxed(interposed_next[CALL_##name]))

/* The running task's fiber; null if there is none, or if the definitions do not all take effect. */
ALWAYS_INLINE struct fiber *interposed_fiber(void)
{
    struct task *task = task_current();
    if (!task || UNLIKELY(!process_counts_locks)) return NULL;
    if (!task->fiber) __builtin_unreachable();
    return task->fiber;
}

/* Sets process_counts_locks. Takes the loader's lock. */
void interpose_prepare(void);

/* What the definitions tell thread_state.c. The first is async-signal-safe, and the second is for a task. */
void interpose_mask_may_change(void);
void interpose_note_throw(void *(*get_globals)(void));
void interpose_note_catch_ended(void);
