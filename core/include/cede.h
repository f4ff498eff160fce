/* cede: many small tasks on a few threads, with preemption. This header is the reference.
 *
 * Rules for every call:
 *  - Failure is a negative errno value. No call reports through errno or changes it.
 *  - Time is int64_t nanoseconds on CLOCK_MONOTONIC. A call that waits takes one absolute deadline, last.
 *    A duration in its place has long passed; the first of 1 ms or more that takes effect gets a line on stderr.
 *  - There is no init call: the runtime starts with the first task, group or timer.
 *  - Every call also works from a plain thread, which then waits as a thread does. None is async-signal-safe.
 *  - A task may come back on another thread from a call that is said to wait. errno, the floating-point modes, the
 *    signal mask, uselocale and a C++ exception in flight come with it; thread-locals and pthread keys stay for the
 *    next task on the thread. Every other call keeps the thread, and so does one made with CEDE_NOWAIT, under
 *    cede_lock_thread or cede_blocking_begin, or while the task holds a lock of the C library's that records its owner.
 *    A task starts with its starter's locale and mask, but with SIGURG and the fault signals open. If cede is loaded by
 *    dlopen, it sees neither such locks nor masks nor locales.
 *  - In a task whose group is cancelled, a call marked "Cancellable" does nothing and gives -ECANCELED, at once or
 *    when the cancellation comes. A call made with CEDE_NOWAIT is not a wait, and goes ahead.
 *  - Locks, semaphores and wait groups are ready when zeroed, and may not be copied while in use. One of them, or a
 *    channel, may be freed as soon as the last wait on it returns.
 *  - Misuse that cannot return an error aborts, with a line on stderr that names the call. */
#ifndef CEDE_H
#define CEDE_H

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#if __has_attribute(noplt)
#define CEDE_API __attribute__((visibility("default"), noplt))
#else
#define CEDE_API __attribute__((visibility("default")))
#endif

/* ---- Version ---- */

#define CEDE_VERSION_MAJOR 0
#define CEDE_VERSION_MINOR 2
#define CEDE_VERSION_PATCH 0

/* The version as one number, for #if: 1.2.3 is 10203. */
#define CEDE_VERSION (CEDE_VERSION_MAJOR * 10000 + CEDE_VERSION_MINOR * 100 + CEDE_VERSION_PATCH)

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

/* The deadline that lies ns from now; CEDE_FOREVER if that would overflow. */
CEDE_API int64_t cede_after(int64_t ns);

/* Waits for at least ns; not at all if ns <= 0. Returns 0. Cancellable. */
CEDE_API int cede_sleep(int64_t ns);

/* Waits until the deadline. Returns 0. Cancellable. */
CEDE_API int cede_sleep_until(int64_t deadline);

/* ---- Tasks ---- */

typedef void cede_fn(void *arg);

/* Options for a new task. Zero means the default. */
typedef struct cede_opts {
    /* Shown in reports. It is copied. */
    const char *name;
    /* Address space for the stack, its 68K guard included: at most 1G, and rounded up to at least 128K. */
    size_t stack_size;
    /* The task's word that its own code keeps no thread-local and no pthread key, and sleeps only through cede.
     * It may then be preempted without keeping a thread. It may still call libraries and use errno. */
    bool movable;
    /* The task's word that no other code follows a pointer into its stack while it waits. Within a second of parking,
     * its stack then shrinks from a page to the bytes in use. What it passes to cede is not such a pointer. */
    bool packable;
    uint64_t reserved[5];
} cede_opts;

/* Runs fn(arg) as a task, on a stack of 8M or CEDE_STACK, and waits for it. Other tasks go on, like detached threads.
 * Returns 0 or an error of cede_go. */
CEDE_API int cede_run(cede_fn *fn, void *arg);

/* Starts fn(arg) as a task. Returns 0; -EINVAL if fn is null; -ENOMEM; or, when the runtime cannot start, why
 * (-EAGAIN, -EMFILE). A call that fails changes nothing. */
CEDE_API int cede_go(cede_fn *fn, void *arg);

/* As cede_go, with options, which may be null. -EINVAL also if the stack size is past 1G. */
CEDE_API int cede_go_with(cede_fn *fn, void *arg, const cede_opts *opts);

/* The running task's id, which no other task has had; 0 on a plain thread. */
CEDE_API uint64_t cede_task_id(void);

/* The running task's name, valid until it ends; "" if it has none, and on a plain thread. */
CEDE_API const char *cede_task_name(void);

/* The CPU time that the running task has used; on a plain thread, the thread's. */
CEDE_API int64_t cede_task_cpu_time(void);

/* Names a value that each task, and each plain thread, has its own of. It is ready when zeroed but for `destroy`,
 * and must last as long as any task that has a value for it:  static cede_local buffer = {.destroy = free}; */
typedef struct cede_local {
    /* If not null, it is called as the task ends, in the task, with a value that is not null. It may wait. */
    void (*destroy)(void *value);
    uint64_t reserved[3];
} cede_local;

/* The running task's value; null until it is set. */
CEDE_API void *cede_local_get(cede_local *local);

/* Sets it. The value before is not destroyed. Returns 0, -EINVAL if local is null, or -ENOMEM. */
CEDE_API int cede_local_set(cede_local *local, void *value);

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
 * Until it is set, here or by CEDE_MAXPROCS, the number follows the CPU affinity and the cgroup's limit.
 */
CEDE_API int cede_maxprocs(int n);

/* The number of CPUs that the process may run on: those in its main thread's affinity. */
CEDE_API int cede_numcpu(void);

#define CEDE_DELAY_BUCKETS 32

typedef struct cede_stats {
    uint64_t tasks;             /* alive now, started or not */
    uint64_t threads;           /* cede's own, and one for main */
    uint64_t preemptions;       /* asynchronous, of every kind: the sum of the next four */
    uint64_t kept_thread;       /* the signal entered the trampoline, and the task was queued with its thread */
    uint64_t switched;          /* the signal entered the trampoline, and the thread went on to another task */
    uint64_t borrowed;          /* a task that woke took the P, without a signal */
    uint64_t backstops;         /* the signal did not stop the task, so sysmon took the P */
    uint64_t declined;          /* signals that came where the task could not stop */
    uint64_t cooperative;       /* requests honoured at a yield point */
    uint64_t handoffs;          /* Ps taken from threads that were blocked */
    uint64_t steals;            /* times that a P took tasks from another */
    uint64_t procs;             /* Ps */
    double cpu_limit;           /* the cgroup's, in CPUs; 0 for none */
    uint64_t procs_source;      /* where the number of Ps came from: a CEDE_PROCS_FROM_ value */
    uint64_t throttled_periods; /* in which the cgroup that sets the limit ran out of CPU time */
    int64_t throttled_ns;       /* and for how long in all */
    uint64_t queued_local;      /* tasks ready to run, in the Ps' own queues */
    uint64_t queued_global;     /* and in the shared ones, preempted tasks included */
    uint64_t queued_threads;    /* of those, how many keep a thread */
    uint64_t held;              /* tasks held back from starting, for want of threads or stacks */
    uint64_t stacks;            /* that have pages: in use, or pooled */
    uint64_t stack_bytes;       /* their address space; only pages that were touched take memory */
    /* How long tasks waited for a P after they were woken or preempted. Bucket 0 counts waits under 1 us, and bucket
     * i those from 2^(i-1) up to 2^i us. Wake-ups by other tasks are sampled, and counted in multiples of 251. */
    uint64_t delays[CEDE_DELAY_BUCKETS];
    uint64_t delay_sum_us; /* of the waits counted there */
    uint64_t reserved[73];
} cede_stats;

enum { CEDE_PROCS_FROM_AFFINITY, CEDE_PROCS_FROM_CGROUP, CEDE_PROCS_FROM_ENVIRONMENT, CEDE_PROCS_FROM_CALL };

/* Fills *out. Counts run from the start of the process. */
CEDE_API void cede_read_stats(cede_stats *out);

/* Writes every task to the fd, with its state and backtrace, as SIGQUIT does to stderr. The program runs on, and no
 * system call of its tasks is interrupted. Returns 0, or the error of a write. */
CEDE_API int cede_dump(int fd);

/* Writes the figures of cede_read_stats, and each named group's, to the fd in Prometheus's text format. It blocks the
 * thread while the fd is full. Returns 0, -ENOMEM, or the error of a write: -EAGAIN if a non-blocking fd stays full for
 * 2 s. */
CEDE_API int cede_write_metrics(int fd);

/* ---- Wait groups ---- */

typedef struct cede_wg {
    uint64_t state;
    uint64_t reserved;
} cede_wg;

/* Adds n, which may be negative, to the count. Aborts if the count falls below zero. */
CEDE_API void cede_wg_add(cede_wg *wg, int n);

/* Takes one from the count. Aborts if the count falls below zero. */
CEDE_API void cede_wg_done(cede_wg *wg);

/* As cede_go, and the task counts in wg until it ends. -EINVAL also if wg is null. */
CEDE_API int cede_wg_go(cede_wg *wg, cede_fn *fn, void *arg);

/* As cede_go_with, and the task counts in wg until it ends. */
CEDE_API int cede_wg_go_with(cede_wg *wg, cede_fn *fn, void *arg, const cede_opts *opts);

/* Waits until the count is zero. Returns 0; -ETIMEDOUT; -EINVAL if wg is null. */
CEDE_API int cede_wg_wait(cede_wg *wg, int64_t deadline);

/* ---- Locks ---- */

/* A lock that has no owner: one task may take it and another release it. It is not recursive.
 * While a task of another group waits for it, the task that locked it last runs on that one's behalf. */
typedef struct cede_mutex {
    uint32_t state;
    uint32_t locker, woken;
    uint32_t reserved[1];
} cede_mutex;

/* Waits for the lock and takes it. A waiter that has been passed over for 1 ms is handed the lock. */
CEDE_API void cede_mutex_lock(cede_mutex *m);

/* Releases the lock. Aborts if it is free. */
CEDE_API void cede_mutex_unlock(cede_mutex *m);

/* Takes the lock if it is free. Returns 0 or -EBUSY. */
CEDE_API int cede_mutex_trylock(cede_mutex *m);

/* A lock for many readers or one writer. Neither kind starves: a writer that waits holds back new readers, and those go
 * before the next writer that waits. So a reader that takes it twice can deadlock behind a writer.
 * Reports show each waiting writer but the first as waiting on a mutex, at the lock's address. */
typedef struct cede_rwlock {
    cede_mutex writers;
    uint64_t state;
    uint64_t heat;
    uint64_t ticket;
    uint64_t reserved;
} cede_rwlock;

/* Waits for the lock, to read. */
CEDE_API void cede_rwlock_rdlock(cede_rwlock *l);

/* Waits for the lock, to write. */
CEDE_API void cede_rwlock_wrlock(cede_rwlock *l);

/* Takes the lock to read if that needs no wait. Returns 0 or -EBUSY. */
CEDE_API int cede_rwlock_tryrdlock(cede_rwlock *l);

/* Takes the lock to write if it is free. Returns 0 or -EBUSY. */
CEDE_API int cede_rwlock_trywrlock(cede_rwlock *l);

/* Releases the lock, however it was taken. Aborts if it is free. */
CEDE_API void cede_rwlock_unlock(cede_rwlock *l);

/* A condition variable. Waiters are woken in order, and never without a cause. */
typedef struct cede_cond {
    uint64_t state;
    uint64_t reserved;
} cede_cond;

/* Releases m, waits for a signal, and takes m again whatever the result. Returns 0; -ETIMEDOUT; -EINVAL if c or m is
 * null. Cancellable. */
CEDE_API int cede_cond_wait(cede_cond *c, cede_mutex *m, int64_t deadline);

/* Wakes one waiter, if there is one. */
CEDE_API void cede_cond_signal(cede_cond *c);

/* Wakes every waiter. */
CEDE_API void cede_cond_broadcast(cede_cond *c);

typedef struct cede_once {
    uint64_t state;
    cede_mutex lock;
} cede_once;

/* Calls fn(arg) if no call with this `once` has; otherwise waits until that one has returned, which it must.
 * Returns 0, or -EINVAL if once or fn is null. */
CEDE_API int cede_once_do(cede_once *once, cede_fn *fn, void *arg);

/* ---- Semaphores ---- */

/* A count of permits, which have no owner. A zeroed one has none. */
typedef struct cede_sem {
    uint64_t state;
    uint64_t reserved;
} cede_sem;

/* A semaphore that starts with n permits:  static cede_sem slots = CEDE_SEM_INIT(8); */
// clang-format off
#define CEDE_SEM_INIT(n) {(unsigned)(n), 0}
// clang-format on

/* Waits for a permit and takes it. Waiters get permits in the order in which they came. Returns 0; -ETIMEDOUT; -EINVAL
 * if s is null. On failure it has taken none. Cancellable. */
CEDE_API int cede_sem_acquire(cede_sem *s, int64_t deadline);

/* Adds n permits. It never fails and never waits, so a cancelled task can give back what it took. */
CEDE_API void cede_sem_release(cede_sem *s, unsigned n);

/* How many permits are free at the moment; 0 if s is null. */
CEDE_API uint64_t cede_sem_value(const cede_sem *s);

/* ---- Channels ---- */

typedef struct cede_chan cede_chan;

/* A first-in, first-out channel that holds `capacity` elements of `elem_size` bytes. Either may be 0; with no
 * capacity a send waits for its receiver. Returns null when out of memory. */
CEDE_API cede_chan *cede_chan_new(size_t elem_size, size_t capacity);

/* Waits to copy *elem into the channel. Returns 0; -ETIMEDOUT; -EPIPE once closed; -EINVAL if c is null, or elem
 * is null and elements have a size. On failure nothing was sent. Cancellable. */
CEDE_API int cede_chan_send(cede_chan *c, const void *elem, int64_t deadline);

/* Waits for an element and copies it to *elem, or drops it if elem is null. Returns 0; -ETIMEDOUT; -EPIPE once
 * closed and empty; -EINVAL if c is null. On failure *elem is unchanged. Cancellable. */
CEDE_API int cede_chan_recv(cede_chan *c, void *elem, int64_t deadline);

/* Ends every wait with -EPIPE; elements already in the channel can still be received. Returns 0; -EPIPE the second
 * time; -EINVAL if c is null. */
CEDE_API int cede_chan_close(cede_chan *c);

/* Adds a reference, so that either of two users may finish last: each calls cede_chan_free. Returns c. */
CEDE_API cede_chan *cede_chan_ref(cede_chan *c);

/* Drops a reference to the channel, which may be null. The last one frees it, and aborts if anyone waits on it. */
CEDE_API void cede_chan_free(cede_chan *c);

/* How many elements the channel holds at the moment; 0 if c is null. */
CEDE_API size_t cede_chan_len(const cede_chan *c);

/* How many it can hold; 0 if c is null. */
CEDE_API size_t cede_chan_cap(const cede_chan *c);

enum { CEDE_RECV = 1, CEDE_SEND = 2 };

typedef struct cede_case {
    cede_chan *chan;      /* a case with a null channel is never ready */
    int op;               /* CEDE_RECV or CEDE_SEND */
    void *elem;           /* as for cede_chan_recv or cede_chan_send */
    int result;           /* of the case that ran: 0 or -EPIPE */
    uint64_t reserved[6]; /* the call keeps its own records here, so two calls at once need two arrays */
} cede_case;

/* Waits until a case can run, and runs it; among several that can, each is as likely. A channel may appear in more
 * than one. Returns the case's index; -ETIMEDOUT; -EINVAL for a bad case, or n past INT_MAX. Cancellable, except that
 * a case which receives from cede_cancel_chan runs instead. */
CEDE_API int cede_select(cede_case *cases, size_t n, int64_t deadline);

/* ---- Timers ---- */

/* A channel that gets one element at the deadline: the time then, as an int64_t. Free it with cede_chan_free, which
 * stops it. Returns null when out of memory, or when the runtime cannot start. */
CEDE_API cede_chan *cede_timer_new(int64_t deadline);

/* Likewise, but it gets an element every `period`. It holds one; the ticks that a slow receiver misses are dropped.
 * Returns null also if period <= 0. */
CEDE_API cede_chan *cede_ticker_new(int64_t period);

/* Sets when a timer or a ticker next fires; CEDE_FOREVER stops it. An element not yet received is dropped.
 * Returns 0, -ENOMEM, or -EINVAL if the channel is neither. */
CEDE_API int cede_timer_reset(cede_chan *timer, int64_t deadline);

/* ---- Groups ---- */

/* Tasks that are waited for, cancelled and given CPU time together. Cancellation lasts. It makes a task's cancellable
 * calls fail, and reaches other code through cede_on_cancel, cede_interruptible_begin and cede_stoppable. */
typedef struct cede_group cede_group;

/* Returns 0, or an error, which cancels the group. */
typedef int cede_group_fn(void *arg);

typedef struct cede_group_opts {
    /* The most tasks alive at once; 0 for any number. */
    size_t limit;
    /* When the group is cancelled; 0 for never. */
    int64_t deadline;
    /* From 1 to CEDE_WEIGHT_MAX: the group competes for the CPU as one, against the other weighted groups in its parent
     * and against the parent's own tasks, which together weigh 100. With 0, its tasks compete as its parent's own. */
    uint32_t weight;
    /* In CPUs: the most that it gets, even on an idle machine; 0 for no limit. */
    double cpu_limit;
    /* The CPU time after which it is cancelled, with the result -CEDE_EBUDGET; 0 for none. */
    int64_t cpu_budget;
    /* Nests it there, for cancellation too, instead of in the calling task's group. */
    cede_group *parent;
    /* Shown in reports. Its first 63 bytes are copied. */
    const char *name;
    uint64_t reserved[1];
} cede_group_opts;

#define CEDE_WEIGHT_MAX 10000

/* The result of a group that has spent its CPU budget before any of its tasks failed. It is beyond any errno value. */
#define CEDE_EBUDGET 5003

/* A new group; opts may be null. One made by a task of another group, outside a shield, is cancelled with that one.
 * Wherever a task makes it, it shares the CPU within the group that the task's own time is charged to.
 * Returns null when out of memory; when the runtime cannot start; or, with a line on stderr, for a bad option. */
CEDE_API cede_group *cede_group_new(const cede_group_opts *opts);

/* Starts fn(arg) as a task of the group; what that task starts with cede_go is in no group for waiting and
 * cancelling, but its CPU time is the group's. Waits only if the group is
 * at its limit, and is then cancellable. Returns 0; -ETIMEDOUT; -ECANCELED if the group is cancelled; -EINVAL if g is
 * null; an error of cede_go. */
CEDE_API int cede_group_go(cede_group *g, cede_group_fn *fn, void *arg, int64_t deadline);

/* As cede_group_go, with the options of cede_go_with. */
CEDE_API int cede_group_go_with(cede_group *g, cede_group_fn *fn, void *arg, const cede_opts *opts, int64_t deadline);

/* Waits until the group has no task. Returns 0, -CEDE_EBUDGET or the first error that one returned, with -ETIMEDOUT in
 * place of an -ECANCELED that the group's own deadline caused. At `deadline` it returns -ETIMEDOUT, and the tasks go
 * on. -EINVAL if g is null. */
CEDE_API int cede_group_wait(cede_group *g, int64_t deadline);

/* Cancels the group, and those nested in it. */
CEDE_API void cede_group_cancel(cede_group *g);

/* Cancels the group, which may be null, waits for its tasks, and frees it. Aborts in one of the group's own tasks.
 * Groups nested in it stay valid. They, and tasks started from it with cede_go, then compete in its parent. */
CEDE_API void cede_group_free(cede_group *g);

/* Changes the weight, at once; 0 takes it away. Returns 0; -EINVAL if g is null or the weight too large; -ENOMEM. */
CEDE_API int cede_group_set_weight(cede_group *g, uint32_t weight);

/* Changes the limit likewise. Returns 0; -EINVAL if g is null, or cpus is negative or not a number; -ENOMEM. */
CEDE_API int cede_group_set_cpu_limit(cede_group *g, double cpus);

/* The CPU time of the group's tasks, running or ended, and of the groups nested in it; -EINVAL if g is null. */
CEDE_API int64_t cede_group_cpu_time(cede_group *g);

/* A channel that is closed when the group is cancelled. Only receive from it. It lasts as long as the group. */
CEDE_API cede_chan *cede_group_cancel_chan(cede_group *g);

/* That channel of the running task's group; null, which is never ready, outside a group or inside a shield. */
CEDE_API cede_chan *cede_cancel_chan(void);

/* Whether the running task's group is cancelled; false inside a shield. Cheap enough for a tight loop. */
CEDE_API bool cede_canceled(void);

/* Begins a shield, for clean-up: inside it the task does not see cancellation. Shields nest. */
CEDE_API void cede_shield_begin(void);

/* Ends a shield. Aborts if there is none. */
CEDE_API void cede_shield_end(void);

/* Has fn(arg) called once if the running task is cancelled, at once if it already is, even while the task computes. fn
 * runs outside the runtime, perhaps on another thread; it may allocate and lock, but should be brief. A shield puts it
 * off, and the task's end drops it. It replaces the one before, and null removes it: on return the old one never will
 * run, and is not running, unless it is the caller. Remove it before what `arg` points at goes away. */
CEDE_API void cede_on_cancel(cede_fn *fn, void *arg);

/* Begins a section in which cancellation also ends a system call that blocks the thread, in any library: the call fails
 * with ECANCELED, or reports what it has done. Waits for a lock or a condition variable are left alone. Pairs nest. */
CEDE_API void cede_interruptible_begin(void);

/* Ends the section. Aborts if there is none. */
CEDE_API void cede_interruptible_end(void);

/* Calls fn(arg) and returns its result. If the task is cancelled, fn is abandoned where it stands, or not called at
 * all, and this gives -ECANCELED. That never happens inside libc, the loader, the allocator or cede, or a callback of
 * theirs that the unwinder can see; nor in a shield, nor while fn holds a pthread lock. Where cede cannot count those
 * locks or use a signal, it happens only at a call that waits. Sections, cede_lock_thread, the cede_on_cancel
 * function, errno, the floating-point modes and the signal mask go back to what they were. The rest is the caller's
 * word: that it can release what fn took, cede's locks and groups included, and that nothing else needs fn to finish or
 * points into its frames. -EINVAL if fn is null. */
CEDE_API int cede_stoppable(cede_group_fn *fn, void *arg);

/* ---- Parallel loops ---- */

/* Does the work of the indexes from `begin` up to, but not including, `end`. Returns 0, or an error. */
typedef int cede_for_fn(size_t begin, size_t end, void *arg);

/* Calls fn with ranges that cover 0 to n once, from one new task for each P, and waits for those tasks. The ranges grow
 * and shrink with the time that fn takes, so the work may be uneven. fn may wait, and may call cede_for. The tasks form
 * a group: the first error cancels them, and no range begins after that. Returns 0; that error; -EINVAL if fn is null;
 * an error of cede_go. However it ends, no call of fn is still running. Cancellable. */
CEDE_API int cede_for(size_t n, cede_for_fn *fn, void *arg);

/* ---- File descriptors ----
 * These calls take any fd, blocking or not, never change its flags, and act as the system call does on a blocking one.
 * Only the task waits, unless the fd cannot be polled, as a regular file cannot: then its thread blocks, past any
 * deadline, and other tasks get the P. The deadline stands in for the fd's own time-outs, such as SO_RCVTIMEO. Writes
 * raise no SIGPIPE. Besides the errors named, each gives those of its system call. */

/* Waits until it can read something, and reads up to n bytes. Returns how many, 0 at end of file, or -ETIMEDOUT.
 * Cancellable. */
CEDE_API ssize_t cede_read(int fd, void *buf, size_t n, int64_t deadline);

/* Waits until it has read n bytes. Returns n; fewer only if cut short, and then the next call says why, with 0 for
 * end of file. Cancellable. */
CEDE_API ssize_t cede_read_full(int fd, void *buf, size_t n, int64_t deadline);

/* Waits until it has written n bytes. Returns n; fewer only if cut short, and then the next call says why. No other
 * cede call's bytes come between them on this fd: writers to a stream go one at a time, in order. Cancellable. */
CEDE_API ssize_t cede_write(int fd, const void *buf, size_t n, int64_t deadline);

/* As cede_write, from `count` buffers, which make one message however many they are. Waits. Cancellable. */
CEDE_API ssize_t cede_writev(int fd, const struct iovec *buffers, size_t count, int64_t deadline);

/* Waits for any of `events`, such as POLLIN and POLLOUT. Returns those that are ready now, as poll does, with POLLERR
 * and POLLHUP; -ETIMEDOUT; -EBADF. Cancellable. */
CEDE_API int cede_wait_fd(int fd, int events, int64_t deadline);

/* Waits as poll does. Returns how many have `revents`; -ETIMEDOUT; -EBADF if cede_close closes one meanwhile; -ENOMEM.
 * Cancellable. */
CEDE_API int cede_poll(struct pollfd *fds, size_t n, int64_t deadline);

/* Closes the fd; whoever waits on it gets -EBADF. With no waiter, plain close is safe too. Returns 0 or close's error.
 */
CEDE_API int cede_close(int fd);

/* ---- Streams ---- */

/* As fdopen, but the stream waits as cede_read and cede_write do, and fclose closes the fd as cede_close does. So each
 * stdio call on it is one that waits, and is cancellable; it reports as stdio does, through ferror and errno. With
 * "r+", reads and writes on a socket may alternate freely. The stream is for one task at a time and takes no stdio
 * lock, so do not call fflush(NULL) while it is in use. It has no fileno. Returns null, and leaves the fd open, when
 * out of memory; or, with a line on stderr, if the mode is none of fopen's or the fd is not open for it. */
CEDE_API FILE *cede_fdopen(int fd, const char *mode);

/* Sets the deadline of the stream's later waits, which at first is CEDE_FOREVER. A stdio call that reaches it fails
 * with ETIMEDOUT, and may have read or written a part. Returns 0, or -EINVAL if the stream is not from cede_fdopen. */
CEDE_API int cede_stream_set_deadline(FILE *stream, int64_t deadline);

/* ---- Child processes and signals ---- */

/* Waits until the child process ends, reaps it, and writes waitpid's status to *status unless that is null. Returns 0;
 * -ETIMEDOUT; -ECHILD if there is no such child; -EINVAL if pid <= 0. After a deadline or a cancellation the child is
 * untouched, and can be waited for again. It uses no SIGCHLD. Cancellable. */
CEDE_API int cede_wait_child(pid_t pid, int *status, int64_t deadline);

/* A channel that gets the number of each of these n signals, as an int, in place of what the signal did before. Only
 * receive from it. Every channel for a signal gets it. Repeats that have not been received may merge, but no kind is
 * lost. A signal that is sent to the process arrives whether or not the program has blocked it. Like any handler, this
 * may interrupt a system call that SA_RESTART does not restart. cede_chan_free of a signal's last channel restores its
 * action, and the child of a fork has that action too. Returns null when out of memory or fds; when the runtime cannot
 * start; or, with a line on stderr, for no signals, SIGKILL, SIGSTOP, SIGURG or a fault such as SIGSEGV. */
CEDE_API cede_chan *cede_signal_new(const int *signals, size_t n);

/* ---- Networks ----
 * A network is "tcp", "udp" (each with 4 or 6 after it for one IP version), "unix", "unixgram" or "unixpacket". An IP
 * address is "127.0.0.1:8080", "[::1]:8080" or "example.org:443", with a port in digits. With no host, ":8080", one
 * listens on every interface and dials this machine. A Unix address is a path, or "@name" in the abstract namespace.
 * Anything else is -EINVAL, and a zone that names no interface -ENODEV. The fds are ordinary ones, non-blocking and
 * close-on-exec; TCP's have TCP_NODELAY. */

/* Errors of name look-up, beyond any errno value: the name has no address; or there was no answer. A look-up
 * that lacks an fd or memory gives -EMFILE, -ENFILE or -ENOMEM. */
#define CEDE_ENOHOST 5001
#define CEDE_ELOOKUP 5002

/* Room for any address as text, with its terminating zero. */
#define CEDE_ADDRESS_MAX 128

/* Binds a socket, and listens if the network has connections. Port 0 picks a free one. Returns the fd. To look up a
 * name it blocks its thread, for as long as the resolver takes and whether or not the task is cancelled. */
CEDE_API int cede_listen(const char *network, const char *address);

/* Waits for a connection to the address. A TCP dial tries each that a name has, the next alongside after 250 ms.
 * Returns the fd, or -ETIMEDOUT. Cancellable. */
CEDE_API int cede_dial(const char *network, const char *address, int64_t deadline);

/* Waits for a connection. Returns its fd; -ETIMEDOUT; at the fd limit, -EMFILE or -ENFILE. Cancellable. */
CEDE_API int cede_accept(int fd, int64_t deadline);

/* Waits for a message, as recvmsg does. Returns its length, or -ETIMEDOUT. MSG_WAITALL acts as cede_read_full, but
 * stops at ancillary data. MSG_ERRQUEUE and MSG_OOB never wait, and may give -EAGAIN. Here and in cede_sendmsg,
 * MSG_DONTWAIT acts as CEDE_NOWAIT. Cancellable. */
CEDE_API ssize_t cede_recvmsg(int fd, struct msghdr *message, int flags, int64_t deadline);

/* Waits until it has sent the message, whole as cede_write does, with any ancillary data on its first bytes. Returns
 * the bytes sent, or -ETIMEDOUT. Cancellable. */
CEDE_API ssize_t cede_sendmsg(int fd, const struct msghdr *message, int flags, int64_t deadline);

/* Waits for a datagram, and writes its sender as text to `from`, unless that is null. Returns its length, cut to n,
 * or -ETIMEDOUT. Cancellable. */
CEDE_API ssize_t cede_read_from(int fd, void *buf, size_t n, char from[CEDE_ADDRESS_MAX], int64_t deadline);

/* Waits to send a datagram to the address. Returns n, or -ETIMEDOUT. Cancellable. */
CEDE_API ssize_t cede_write_to(int fd, const void *buf, size_t n, const char *to, int64_t deadline);

/* Writes the socket's own address as text, in the form that cede_dial takes. Returns 0. */
CEDE_API int cede_local_address(int fd, char text[CEDE_ADDRESS_MAX]);

/* Writes the address of the socket's peer likewise. Returns 0. */
CEDE_API int cede_peer_address(int fd, char text[CEDE_ADDRESS_MAX]);

/* The text of any error that a call returned, with either sign. It lasts for ever. */
CEDE_API const char *cede_strerror(int error);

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

/* Inline fast paths for some of the calls above. They behave as the calls do. */
#include "cede_inline.h"

#endif
