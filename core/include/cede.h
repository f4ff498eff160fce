/* cede: many small tasks on a few threads, with preemption. This header is the reference.
 *
 * Rules for every call:
 *  - Failure is a negative errno value. No call reports through errno or changes it.
 *  - Time is int64_t nanoseconds on CLOCK_MONOTONIC. A call that waits takes one absolute deadline, last.
 *  - There is no init call: the runtime starts with the first task.
 *  - Every call also works from a plain thread, which then waits as a thread does. None is async-signal-safe.
 *  - A task may come back on another thread from a call marked "Waits". errno, the floating-point modes and a C++
 *    exception in flight come with it; thread-locals, pthread locks and a changed signal mask do not. Every other
 *    call keeps the thread, and so does one made with CEDE_NOWAIT, or under cede_lock_thread or cede_blocking_begin.
 *  - Locks and wait groups are ready when zeroed, and may not be copied while in use. One of them, or a channel,
 *    may be freed as soon as the last wait on it returns.
 *  - Misuse that cannot return an error aborts, with a line on stderr that names the call. */
#ifndef CEDE_H
#define CEDE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if __has_attribute(noplt)
#define CEDE_API __attribute__((visibility("default"), noplt))
#else
#define CEDE_API __attribute__((visibility("default")))
#endif

/* ---- Time ---- */

#define CEDE_US INT64_C(1000)
#define CEDE_MS INT64_C(1000000)
#define CEDE_SEC INT64_C(1000000000)

/* A deadline that never comes. */
#define CEDE_FOREVER INT64_MAX
/* A deadline that has passed: the call does what it can at once, or gives -ETIMEDOUT. */
#define CEDE_NOWAIT INT64_C(0)

/* The time now. */
CEDE_API int64_t cede_now(void);

/* Waits for at least ns; not at all if ns <= 0. Returns 0. */
CEDE_API int cede_sleep(int64_t ns);

/* ---- Tasks ---- */

typedef void cede_fn(void *arg);

/* Options for a new task. Zero means the default. */
typedef struct cede_opts {
    /* Shown in reports. It is copied. */
    const char *name;
    /* Address space for the stack, its 68K guard included: at most 1G, and rounded up to at least 128K. */
    size_t stack_size;
    /* The task's word that its own code keeps no thread-local and no pthread lock, and sleeps only through cede.
     * It may then be preempted without keeping a thread. It may still call libraries and use errno. */
    bool movable;
    /* The task's word that no other code follows a pointer into its stack while it waits. It has no effect yet. */
    bool packable;
    uint64_t reserved[5];
} cede_opts;

/* Runs fn(arg) as a task, on an 8M stack, and waits for it. Other tasks go on, like detached threads.
 * Returns 0 or an error of cede_go. */
CEDE_API int cede_run(cede_fn *fn, void *arg);

/* Starts fn(arg) as a task. Returns 0; -EINVAL if fn is null; -ENOMEM; or, when the runtime cannot start, why
 * (-EAGAIN, -EMFILE). A call that fails changes nothing. */
CEDE_API int cede_go(cede_fn *fn, void *arg);

/* As cede_go, with options, which may be null. -EINVAL also if the stack size is past 1G. */
CEDE_API int cede_go_with(cede_fn *fn, void *arg, const cede_opts *opts);

/* ---- Giving way ---- */

/* Waits at the back of the queue, behind the tasks that compute too. */
CEDE_API void cede_yield(void);

/* Waits, only if the task has been asked to give way. Every call that waits is such a point too. */
CEDE_API void cede_checkpoint(void);

/* Begins a section in which the task gives way only where it waits in earnest, yields, or blocks its thread.
 * Sections nest. */
CEDE_API void cede_preempt_off(void);

/* Ends a section. The last one honours a request that came meanwhile. Aborts if there is no section. */
CEDE_API void cede_preempt_on(void);

/* An optional hint before a call that blocks the thread: other tasks get the P sooner. Pairs nest. */
CEDE_API void cede_blocking_begin(void);

/* Ends the hint. Aborts if there is none. */
CEDE_API void cede_blocking_end(void);

/* Ties the task to its thread, where no other task runs, until the matching cede_unlock_thread. Calls nest.
 * If the task ends locked, the thread ends. Returns 0. */
CEDE_API int cede_lock_thread(void);

/* Undoes one cede_lock_thread. Returns 0, or -EPERM if there is none to undo. */
CEDE_API int cede_unlock_thread(void);

/* ---- The runtime ---- */

/* The most Ps there can be. */
#define CEDE_MAX_PROCS 1024

/* Sets the number of Ps, which is how many tasks run at once, to n; 0 only reads it. Returns the number before, or
 * -EINVAL if n is negative or past CEDE_MAX_PROCS. Tasks on surplus Ps are preempted; the call does not wait for that.
 */
CEDE_API int cede_maxprocs(int n);

/* The number of CPUs that the process may run on. */
CEDE_API int cede_numcpu(void);

typedef struct cede_stats {
    uint64_t tasks;       /* alive now, started or not */
    uint64_t threads;     /* cede's own, and one for main */
    uint64_t preemptions; /* asynchronous, of every kind: the sum of the next four */
    uint64_t kept_thread; /* the signal entered the trampoline, and the task was queued with its thread */
    uint64_t switched;    /* the signal entered the trampoline, and the thread went on to another task */
    uint64_t borrowed;    /* a task that woke took the P, without a signal */
    uint64_t backstops;   /* the signal did not stop the task, so sysmon took the P */
    uint64_t declined;    /* signals that came where the task could not stop */
    uint64_t cooperative; /* requests honoured at a yield point */
    uint64_t handoffs;    /* Ps taken from threads that were blocked */
    uint64_t steals;      /* times that a P took tasks from another */
    uint64_t procs;       /* Ps */
    double cpu_limit;     /* the cgroup's, in CPUs; 0 for none */
    uint64_t reserved[115];
} cede_stats;

/* Fills *out. Counts run from the start of the process. */
CEDE_API void cede_read_stats(cede_stats *out);

/* ---- Wait groups ---- */

typedef struct cede_wg {
    uint64_t state;
    uint64_t reserved;
} cede_wg;

/* Adds n, which may be negative, to the count. Aborts if the count falls below zero. */
CEDE_API void cede_wg_add(cede_wg *wg, int n);

/* Takes one from the count. Aborts if the count falls below zero. */
CEDE_API void cede_wg_done(cede_wg *wg);

/* As cede_go, and the task counts in wg until it ends. */
CEDE_API int cede_wg_go(cede_wg *wg, cede_fn *fn, void *arg);

/* As cede_go_with, and the task counts in wg until it ends. */
CEDE_API int cede_wg_go_with(cede_wg *wg, cede_fn *fn, void *arg, const cede_opts *opts);

/* Waits until the count is zero. Returns 0 or -ETIMEDOUT. */
CEDE_API int cede_wg_wait(cede_wg *wg, int64_t deadline);

/* ---- Locks ---- */

/* A lock that has no owner: one task may take it and another release it. It is not recursive. */
typedef struct cede_mutex {
    uint32_t state;
    uint32_t reserved[3];
} cede_mutex;

/* Waits for the lock and takes it. A waiter that has been passed over for 1 ms is handed the lock. */
CEDE_API void cede_mutex_lock(cede_mutex *m);

/* Releases the lock. Aborts if it is free. */
CEDE_API void cede_mutex_unlock(cede_mutex *m);

/* ---- Channels ---- */

typedef struct cede_chan cede_chan;

/* A first-in, first-out channel that holds `capacity` elements of `elem_size` bytes. Either may be 0; with no
 * capacity a send waits for its receiver. Returns null when out of memory. */
CEDE_API cede_chan *cede_chan_new(size_t elem_size, size_t capacity);

/* Waits to copy *elem into the channel. Returns 0; -ETIMEDOUT; -EPIPE once closed; -EINVAL if c is null, or elem
 * is null and elements have a size. On failure nothing was sent. */
CEDE_API int cede_chan_send(cede_chan *c, const void *elem, int64_t deadline);

/* Waits for an element and copies it to *elem, or drops it if elem is null. Returns 0; -ETIMEDOUT; -EPIPE once
 * closed and empty; -EINVAL if c is null. On failure *elem is unchanged. */
CEDE_API int cede_chan_recv(cede_chan *c, void *elem, int64_t deadline);

/* Ends every wait with -EPIPE; elements already in the channel can still be received. Returns 0; -EPIPE the second
 * time; -EINVAL if c is null. */
CEDE_API int cede_chan_close(cede_chan *c);

/* Frees the channel, which may be null. Aborts if anyone waits on it. */
CEDE_API void cede_chan_free(cede_chan *c);

/* ---- errno ---- */

/* The address of the running thread's errno. The C library lets the compiler keep that address across a call that
 * waits, after which the task may be on another thread; so this header defines errno through a call that is made
 * every time. Define CEDE_KEEP_ERRNO first to leave errno alone. Async-signal-safe. */
CEDE_API int *cede_errno_location(void);

#ifndef CEDE_KEEP_ERRNO
#undef errno
#define errno (*cede_errno_location())
#endif

#ifdef __cplusplus
}
#endif

#endif
