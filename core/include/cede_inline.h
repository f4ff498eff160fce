/* The inline fast paths of cede.h, which includes this header.
 *
 * Each of these calls is also an ordinary function, for pointers to it and for other languages. Nothing named
 * cede_internal_ is for use by programs. */
#ifndef CEDE_INLINE_H
#define CEDE_INLINE_H

#ifndef CEDE_H
#error "Include <cede.h> instead of <cede_inline.h>."
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Nonzero while some task may have been asked to give way. */
extern __attribute__((visibility("default"))) uint32_t cede_internal_attention;

/* By a hash of a mutex's address: nonzero if an unlock may have somebody to wake. */
extern __attribute__((visibility("default"))) uint32_t cede_internal_armed[1024];

CEDE_API void cede_internal_mutex_wake(cede_mutex *m);

/* A read-write lock's state while one reader holds it, and no more is going on. */
#define CEDE_INTERNAL_ONE_READER 8

/* For a reader that has changed that state, and found something else there. */
CEDE_API void cede_internal_rwlock_joined(cede_rwlock *l, uint64_t before);
CEDE_API void cede_internal_rwlock_left(cede_rwlock *l, uint64_t before);

static inline size_t cede_internal_slot(const void *address)
{
    return (uint32_t)((uintptr_t)address / sizeof(cede_mutex) * 0x9e3779b1U) >> 22;
}

/* Stands for the stack that an address is on, and so for a task. */
#define CEDE_INTERNAL_STACK_KEY(address) ((uint32_t)((uintptr_t)(address) >> 16))

static inline void cede_internal_note_locker(cede_mutex *m)
{
    __atomic_store_n(&m->locker, CEDE_INTERNAL_STACK_KEY(__builtin_frame_address(0)), __ATOMIC_RELAXED);
}

static inline void cede_internal_checkpoint(void)
{
    if (__builtin_expect(__atomic_load_n(&cede_internal_attention, __ATOMIC_RELAXED), 0)) cede_checkpoint();
}

static inline void cede_internal_mutex_lock(cede_mutex *m)
{
    uint32_t unlocked = 0;
    if (__builtin_expect(
            __atomic_load_n(&cede_internal_attention, __ATOMIC_RELAXED) ||
                !__atomic_compare_exchange_n(&m->state, &unlocked, 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED),
            0))
        cede_mutex_lock(m);
    else
        cede_internal_note_locker(m);
}

static inline void cede_internal_mutex_unlock(cede_mutex *m)
{
    if (__builtin_expect(!__atomic_load_n(&m->state, __ATOMIC_RELAXED), 0)) {
        cede_mutex_unlock(m); /* which aborts */
        return;
    }
    __atomic_store_n(&m->state, 0, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(__atomic_load_n(&cede_internal_armed[cede_internal_slot(m)], __ATOMIC_RELAXED), 0))
        cede_internal_mutex_wake(m);
}

static inline void cede_internal_rwlock_rdlock(cede_rwlock *l)
{
    if (__builtin_expect(
            __atomic_load_n(&cede_internal_attention, __ATOMIC_RELAXED) ||
                (__atomic_load_n(&l->state, __ATOMIC_RELAXED) | __atomic_load_n(&l->heat, __ATOMIC_RELAXED)),
            0)) {
        cede_rwlock_rdlock(l);
        return;
    }
    uint64_t before = __atomic_fetch_add(&l->state, CEDE_INTERNAL_ONE_READER, __ATOMIC_ACQUIRE);
    if (__builtin_expect(before != 0, 0)) cede_internal_rwlock_joined(l, before);
}

static inline void cede_internal_rwlock_unlock(cede_rwlock *l)
{
    if (__builtin_expect(__atomic_load_n(&l->state, __ATOMIC_RELAXED) != CEDE_INTERNAL_ONE_READER, 0)) {
        cede_rwlock_unlock(l);
        return;
    }
    uint64_t before = __atomic_fetch_sub(&l->state, CEDE_INTERNAL_ONE_READER, __ATOMIC_RELEASE);
    if (__builtin_expect(before != CEDE_INTERNAL_ONE_READER, 0)) cede_internal_rwlock_left(l, before);
}

static inline int cede_internal_once_do(cede_once *once, cede_fn *fn, void *arg)
{
    if (once && fn && __builtin_expect(__atomic_load_n(&once->state, __ATOMIC_ACQUIRE) != 0, 1)) return 0;
    return cede_once_do(once, fn, arg);
}

#define cede_once_do(...) cede_internal_once_do(__VA_ARGS__)
#define cede_checkpoint() cede_internal_checkpoint()
#define cede_mutex_lock(m) cede_internal_mutex_lock(m)
#define cede_mutex_unlock(m) cede_internal_mutex_unlock(m)

/* TSan would take these atomics to order readers among themselves, and miss their races. */
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define CEDE_INTERNAL_TSAN
#endif
#endif
#if !defined(__SANITIZE_THREAD__) && !defined(CEDE_INTERNAL_TSAN)
#define cede_rwlock_rdlock(l) cede_internal_rwlock_rdlock(l)
#define cede_rwlock_unlock(l) cede_internal_rwlock_unlock(l)
#endif

#ifdef __cplusplus
}
#endif

#endif
