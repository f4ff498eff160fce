/* Counts the C library's locks that each task holds. One that records its owner's thread also pins the task.
 *
 * A lock counts from before the call that takes it, so a signal never finds a task in its own code with a lock that is
 * not counted. One that pins counts until the call that drops it has returned. */
#include "core/sched/interpose.h"
#include "core/sched/m.h"

/* The low bits of glibc's __kind: the type, and above it the robust, inheriting and ceiling flags. Static initialisers
 * put the type into programs, and shared mutexes the flags into other processes. */
enum { MUTEX_KIND_BITS = 127 };

ALWAYS_INLINE int mutex_kind(const void *mutex)
{
    return load_racy(((const pthread_mutex_t *)mutex)->__data.__kind) & MUTEX_KIND_BITS;
}

ALWAYS_INLINE bool mutex_has_owner(const void *mutex)
{
    int kind = mutex_kind(mutex);
    return kind != PTHREAD_MUTEX_NORMAL && kind != PTHREAD_MUTEX_ADAPTIVE_NP;
}

ALWAYS_INLINE void count_up(struct fiber *fiber, bool pins)
{
    fiber->locks_held++;
    if (pins) fiber->pinning_locks++;
    atomic_signal_fence(memory_order_seq_cst);
}

/* A task may drop a lock that another took, which must not cancel one that pins it. */
ALWAYS_INLINE void count_down(struct fiber *fiber, bool pins)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (pins && fiber->pinning_locks) fiber->pinning_locks--;
    if (fiber->locks_held > fiber->pinning_locks) fiber->locks_held--;
}

/* For preempt/rescue.c, where /proc does not say what a thread sleeps on. A mutex begins with its futex. */
ALWAYS_INLINE void note_lock(const void *futex)
{
    struct task *task = task_current();
    if (task) store_relaxed(task->m->last_lock, futex);
}

ALWAYS_INLINE bool note_and_ask_has_owner(const void *mutex)
{
    note_lock(mutex);
    return mutex_has_owner(mutex);
}

_Static_assert(thrd_success == 0, "C11's calls succeed as POSIX's do");

#define TAKE(pins, call)                                                                                               \
    count_up(fiber, pins);                                                                                             \
    int error = call;                                                                                                  \
    if (UNLIKELY(error) && error != EOWNERDEAD) count_down(fiber, pins);                                               \
    return error

#define DROP(pins, call)                                                                                               \
    int error = call;                                                                                                  \
    if (LIKELY(!error)) count_down(fiber, pins);                                                                       \
    return error

/* A whole function body. `has_owner` is read first, since a lock may be freed once it is dropped. */
#define COUNTED(count, has_owner, name, ...)                                                                           \
    struct fiber *fiber = interposed_fiber();                                                                          \
    if (!fiber) return NEXT(name)(__VA_ARGS__);                                                                        \
    bool pins = has_owner;                                                                                             \
    count(pins, FOUND_NEXT(name)(__VA_ARGS__))

#define UNTIMED(name, type, count, has_owner)                                                                          \
    INTERPOSE(int, name, __typeof__(type) *lock)                                                                       \
    {                                                                                                                  \
        COUNTED(count, has_owner, name, lock);                                                                         \
    }

#define TIMED(name, type, has_owner)                                                                                   \
    INTERPOSE(int, name, __typeof__(type) *lock, const struct timespec *deadline)                                      \
    {                                                                                                                  \
        COUNTED(TAKE, has_owner, name, lock, deadline);                                                                \
    }

#define CLOCKED(name, type, has_owner)                                                                                 \
    INTERPOSE(int, name, __typeof__(type) *lock, clockid_t clock, const struct timespec *deadline)                     \
    {                                                                                                                  \
        COUNTED(TAKE, has_owner, name, lock, clock, deadline);                                                         \
    }

/* On a plain mutex these two calls cannot fail, so they count first and leave no frame. That halves what they add. */
#define QUICK_IF_PLAIN(name, count, count_plain, waits)                                                                \
    static NOINLINE int name##_slowly(pthread_mutex_t *lock)                                                           \
    {                                                                                                                  \
        COUNTED(count, mutex_has_owner(lock), name, lock);                                                             \
    }                                                                                                                  \
    INTERPOSE(int, name, pthread_mutex_t *lock)                                                                        \
    {                                                                                                                  \
        if (waits) note_lock(lock);                                                                                    \
        struct fiber *fiber = interposed_fiber();                                                                      \
        if (UNLIKELY(!fiber || mutex_kind(lock) != PTHREAD_MUTEX_NORMAL)) return name##_slowly(lock);                  \
        count_plain(fiber, false);                                                                                     \
        return FOUND_NEXT(name)(lock);                                                                                 \
    }

QUICK_IF_PLAIN(pthread_mutex_lock, TAKE, count_up, true)
QUICK_IF_PLAIN(pthread_mutex_unlock, DROP, count_down, false)
UNTIMED(pthread_mutex_trylock, pthread_mutex_t, TAKE, mutex_has_owner(lock))
TIMED(pthread_mutex_timedlock, pthread_mutex_t, note_and_ask_has_owner(lock))
CLOCKED(pthread_mutex_clocklock, pthread_mutex_t, note_and_ask_has_owner(lock))

/* glibc's mtx_t is a pthread mutex. */
UNTIMED(mtx_lock, mtx_t, TAKE, note_and_ask_has_owner(lock))
UNTIMED(mtx_trylock, mtx_t, TAKE, mutex_has_owner(lock))
TIMED(mtx_timedlock, mtx_t, note_and_ask_has_owner(lock))
UNTIMED(mtx_unlock, mtx_t, DROP, mutex_has_owner(lock))

UNTIMED(pthread_rwlock_rdlock, pthread_rwlock_t, TAKE, false)
UNTIMED(pthread_rwlock_tryrdlock, pthread_rwlock_t, TAKE, false)
TIMED(pthread_rwlock_timedrdlock, pthread_rwlock_t, false)
CLOCKED(pthread_rwlock_clockrdlock, pthread_rwlock_t, false)
UNTIMED(pthread_rwlock_wrlock, pthread_rwlock_t, TAKE, true)
UNTIMED(pthread_rwlock_trywrlock, pthread_rwlock_t, TAKE, true)
TIMED(pthread_rwlock_timedwrlock, pthread_rwlock_t, true)
CLOCKED(pthread_rwlock_clockwrlock, pthread_rwlock_t, true)
UNTIMED(pthread_rwlock_unlock, pthread_rwlock_t, DROP, load_racy(lock->__data.__cur_writer) != 0)

UNTIMED(pthread_spin_lock, pthread_spinlock_t, TAKE, false)
UNTIMED(pthread_spin_trylock, pthread_spinlock_t, TAKE, false)
UNTIMED(pthread_spin_unlock, pthread_spinlock_t, DROP, false)

UNTIMED(ftrylockfile, FILE, TAKE, true)

INTERPOSE(void, flockfile, FILE *file)
{
    struct fiber *fiber = interposed_fiber();
    if (fiber) count_up(fiber, true);
    note_lock(file->_lock);
    NEXT(flockfile)(file);
}

INTERPOSE(void, funlockfile, FILE *file)
{
    struct fiber *fiber = interposed_fiber();
    NEXT(funlockfile)(file);
    if (fiber) count_down(fiber, true);
}

static void end_once(struct fiber **fiber)
{
    if (*fiber) count_down(*fiber, true);
}

/* The function runs under a lock of sorts, which glibc links into a list of the thread's. It may throw. */
#define ONCE(type, name, flag_type)                                                                                    \
    INTERPOSE(type, name, __typeof__(flag_type) *flag, void (*fn)(void))                                               \
    {                                                                                                                  \
        __attribute__((cleanup(end_once))) struct fiber *fiber = interposed_fiber();                                   \
        if (fiber) count_up(fiber, true);                                                                              \
        return NEXT(name)(flag, fn);                                                                                   \
    }

ONCE(int, pthread_once, pthread_once_t)
ONCE(void, call_once, once_flag)
