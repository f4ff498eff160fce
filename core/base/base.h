/* Shorthands that the whole runtime uses. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "cede.h"
#include "core/base/race_point.h"
#include "core/base/report.h"
#include "core/base/report_post.h"
#include "platform/platform.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define OWN_CACHE_LINE __attribute__((aligned(CACHE_LINE)))

/* Atomic accesses that order nothing. */
#define load_relaxed(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define store_relaxed(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)
/* Reads a plain field without the lock that guards it; the answer is only a hint. */
#define load_racy(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
/* For a counter that has one writer at a time. */
#define add_relaxed(atomic, by) store_relaxed(atomic, load_relaxed(atomic) + (by))

#define load_acquire(atomic) atomic_load_explicit(&(atomic), memory_order_acquire)
#define store_release(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_release)

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Invariants are checked in a build configured with --debug. */
#ifdef CEDE_CHECKED
#define IS_DEBUG_BUILD true
#define ASSERT(condition) ((condition) ? (void)0 : report_fatal("%s:%d: broken: %s", __FILE__, __LINE__, #condition))
#else
#define IS_DEBUG_BUILD false
#define ASSERT(condition) ((void)sizeof(condition))
#endif

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a time, which is never negative, and a duration. */
static inline int64_t add_saturating(int64_t time, int64_t duration)
{
    int64_t sum;
    return __builtin_add_overflow(time, duration, &sum) ? CEDE_FOREVER : sum;
}

/* malloc and its kin report through errno, which no call of cede's may change. */
#define KEEPING_ERRNO(statement)                                                                                       \
    do {                                                                                                               \
        int errno_before = *cede_errno_location();                                                                     \
        statement;                                                                                                     \
        *cede_errno_location() = errno_before;                                                                         \
    } while (0)

/* Fibonacci hashing, to a number below 2^bits. */
static inline size_t hash_bits(uint64_t value, int bits)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* One step of a wait for another thread that is a few instructions from done, unless the kernel has stopped it. */
static inline void spin_step(unsigned *steps)
{
    if (++*steps < 200)
        cpu_relax();
    else
        os_yield();
}

/* Blocks the thread for about this long. */
static inline void thread_pause(int64_t ns)
{
    atomic_uint never = 0;
    os_futex_wait(&never, 0, os_now() + ns);
}
