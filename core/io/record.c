#include "core/io/record.h"

#include <string.h>

#include "core/sched/cpu_group.h"
#include "core/sched/netpoll.h"
#include "platform/file.h"

/* A registration with the poller goes stale if the program closes the fd itself. Renewing it for every wait costs a
 * system call; so it is trusted for this long, and checked if the wait goes on. That holds for fds that cede made, and
 * for others that have passed many checks, until the first check in the process fails. */
#define TRUSTED_WAIT (5 * CEDE_MS)

enum { CHECKS_FOR_TRUST = 32 };

static atomic_bool a_check_has_failed;

#define FD_CLOSING (UINT64_C(1) << 31)
#define FD_USERS (FD_CLOSING - 1)
#define FD_GENERATION (UINT64_C(1) << 32)

#define WRITE_EVENTS (POLLOUT | POLLWRNORM | POLLWRBAND)
#define ENDING_EVENTS (POLLERR | POLLHUP)

/* A taker that passes an edge on wakes this many, so that a burst reaches a crowd in few steps. */
enum { TAKERS_PER_PASS = 2 };

struct fd_record *_Atomic fd_chunks[INT32_MAX / FD_CHUNK_RECORDS + 1];

struct fd_record *fd_record_in_new_chunk(int fd)
{
    size_t size = FD_CHUNK_RECORDS * sizeof(struct fd_record);
    struct fd_record *chunk = NULL, *fresh = os_map_sparse(size);
    if (!fresh) return NULL;
    if (atomic_compare_exchange_strong(&fd_chunks[fd / FD_CHUNK_RECORDS], &chunk, fresh))
        chunk = fresh;
    else
        os_unmap(fresh, size);
    return &chunk[fd % FD_CHUNK_RECORDS];
}

/* An error or a hang-up concerns both directions, and a wait for nothing else counts as reading. */
static bool concerns(int events, enum direction direction)
{
    if (!events || (events & ENDING_EVENTS)) return true;
    return events & (direction == FD_WRITING ? WRITE_EVENTS : ~WRITE_EVENTS);
}

static unsigned edges_for(struct fd_record *record, int events)
{
    return (concerns(events, FD_READING) ? load_acquire(record->edges[FD_READING]) : 0) +
           (concerns(events, FD_WRITING) ? load_acquire(record->edges[FD_WRITING]) : 0);
}

static struct fd_watch *watch_of(struct waiter *waiter)
{
    return CONTAINER_OF(waiter, struct fd_watch, waiter);
}

static bool has_missed_an_edge(struct fd_watch *watch)
{
    return edges_for(watch->record, watch->events) != watch->edges;
}

/* Under the record's lock. Those that have missed an edge are at the front, since nobody joins who has. */
static void wake_takers(struct fd_record *record, size_t most, struct wake_batch *batch)
{
    for (struct waiter *first; most && (first = record->takers) && has_missed_an_edge(watch_of(first));) {
        waiters_remove(&record->takers, first);
        if (!waiter_claim(first, 0)) continue;
        wake_batch_add(batch, first->wait);
        most--;
    }
}

static void signal_locked(struct fd_record *record, int events, struct wake_batch *batch)
{
    for (enum direction direction = FD_READING; direction <= FD_WRITING; direction++)
        if (concerns(events, direction))
            store_release(record->edges[direction], load_relaxed(record->edges[direction]) + 1);
    wake_takers(record, events & ENDING_EVENTS ? SIZE_MAX : 1, batch);
    struct waiter *waiting = record->waiters;
    record->waiters = NULL;
    for (struct waiter *waiter; (waiter = waiting);) {
        waiters_remove(&waiting, waiter);
        if (!has_missed_an_edge(watch_of(waiter)))
            waiters_push(&record->waiters, waiter);
        else if (waiter_claim(waiter, 0))
            wake_batch_add(batch, waiter->wait);
    }
}

static void on_edge(int fd, int events, struct wake_batch *batch)
{
    struct fd_record *record = fd_record(fd);
    lock_acquire(&record->lock, RANK_OBJECT);
    if (events & (POLLRDHUP | POLLPRI | ENDING_EVENTS)) store_relaxed(record->is_tcp, false);
    signal_locked(record, events, batch);
    lock_release(&record->lock);
}

static void forget_hints(struct fd_record *record)
{
    store_relaxed(record->made_here, false);
    store_relaxed(record->checks, 0);
    store_relaxed(record->is_pipe, false);
    store_relaxed(record->is_tcp, false);
    store_relaxed(record->waits_long, false);
    store_relaxed(record->drained_at, 0);
    store_relaxed(record->reach, 0);
}

void fd_adopt(int fd, bool is_tcp)
{
    order_acquire(FD_ORDER_KEY); /* its number may have just been closed */
    struct fd_record *record = fd_record(fd);
    if (!record) return;
    struct task *self = runtime_enter(false);
    lock_acquire(&record->lock, RANK_OBJECT);
    forget_hints(record);
    record->watched_events = 0;
    store_relaxed(record->made_here, true);
    store_relaxed(record->is_tcp, is_tcp);
    lock_release(&record->lock);
    runtime_leave(self);
}

/* ---- Closing ---- */

/* Has every waiter try again, and says whether the fd was being watched. */
static bool wake_to_retry(struct fd_record *record)
{
    struct task *self = runtime_enter(false);
    struct wake_batch batch = {0};
    lock_acquire(&record->lock, RANK_OBJECT);
    bool watched = record->watched_events;
    record->watched_events = 0;
    signal_locked(record, POLLERR, &batch);
    lock_release(&record->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
    return watched;
}

static int leave(struct fd_record *record, int fd)
{
    uint64_t use = load_relaxed(record->use);
    bool closes;
    do closes = (use & (FD_CLOSING | FD_USERS)) == (FD_CLOSING | 1);
    while (!atomic_compare_exchange_weak(&record->use, &use, use - 1 - (closes ? FD_CLOSING : 0)));
    if (LIKELY(!closes)) return 0;
    int error = os_close(fd);
    wake_to_retry(record); /* a call that began a moment ago may have parked on the file that is now gone */
    return error == -EINTR ? 0 : error;
}

int cede_close(int fd)
{
    if (fd < 0) return -EBADF;
    struct fd_record *record = fd_record(fd);
    order_release(FD_ORDER_KEY);
    if (!record) return os_close(fd);
    uint64_t use = load_relaxed(record->use);
    do
        if (use & FD_CLOSING) return -EBADF;
    while (!atomic_compare_exchange_weak(&record->use, &use, use + FD_GENERATION + FD_CLOSING + 1));
    forget_hints(record);
    store_relaxed(record->write_is_long, false);                 /* that write is about to end */
    if (wake_to_retry(record)) os_poller_forget(netpoll_fd, fd); /* a dup would keep the registration alive */
    return leave(record, fd);
}

/* ---- Waiting ---- */

static uint32_t generation_of(uint64_t use)
{
    return (uint32_t)(use / FD_GENERATION);
}

struct fd_ref fd_ref(int fd)
{
    struct fd_record *record = fd < 0 ? NULL : fd_record(fd);
    return (struct fd_ref){fd, record ? generation_of(load_relaxed(record->use)) : 0};
}

int fd_watch_init(struct fd_watch *watch, struct fd_ref ref, int events)
{
    if (ref.fd < 0) return -EBADF;
    struct fd_record *record = fd_record(ref.fd);
    if (!record) return -ENOMEM;
    *watch = (struct fd_watch){.record = record, .fd = ref.fd, .events = events, .generation = ref.generation};
    return 0;
}

static bool is_closed(struct fd_watch *watch, uint64_t use)
{
    return (use & FD_CLOSING) || generation_of(use) != watch->generation;
}

int fd_watch_begin_try(struct fd_watch *watch)
{
    watch->edges = edges_for(watch->record, watch->events);
    uint64_t use = load_relaxed(watch->record->use);
    do
        if (UNLIKELY(is_closed(watch, use))) return -EBADF;
    while (!atomic_compare_exchange_weak(&watch->record->use, &use, use + 1));
    return 0;
}

void fd_watch_end_try(struct fd_watch *watch)
{
    leave(watch->record, watch->fd);
}

/* Asking the kernel costs less than waking a taker to find nothing. If the fd is not ready, an edge is yet to come. */
void fd_watch_pass_on(struct fd_watch *watch)
{
    struct fd_record *record = watch->record;
    if (LIKELY(!load_racy(record->takers))) return;
    if (!os_poll_now(&(struct pollfd){.fd = watch->fd, .events = (short)watch->events}, 1)) return;
    struct task *self = runtime_enter(false);
    struct wake_batch batch = {0};
    lock_acquire(&record->lock, RANK_OBJECT);
    wake_takers(record, TAKERS_PER_PASS, &batch);
    lock_release(&record->lock);
    wait_wake_all(&batch, self);
    runtime_leave(self);
}

static bool is_watched(struct fd_record *record, int events)
{
    return (~load_racy(record->watched_events) & (events | ENDING_EVENTS)) == 0;
}

bool fd_record_is_trusted(struct fd_record *record, int events)
{
    bool is_proven = load_relaxed(record->checks) == CHECKS_FOR_TRUST && !load_relaxed(a_check_has_failed);
    return (load_relaxed(record->made_here) || is_proven) && !load_relaxed(record->waits_long) &&
           is_watched(record, events);
}

/* Under the record's lock. A direction is watched only once somebody has waited for it, to spare needless edges. */
static int register_with_poller(struct fd_watch *watch)
{
    struct fd_record *record = watch->record;
    int events = record->watched_events | watch->events | ENDING_EVENTS;
    if (events & POLLIN) events |= POLLRDHUP | POLLPRI;
    if (!netpoll_has_fds()) atomic_store(&netpoll_on_edge, on_edge);
    int error = os_poller_watch(netpoll_fd, watch->fd, events, (uint64_t)watch->fd);
    if (error == -EEXIST && load_relaxed(record->checks) < CHECKS_FOR_TRUST) add_relaxed(record->checks, 1);
    if (error != -EEXIST && record->watched_events) { /* the number has another file now */
        forget_hints(record);
        store_relaxed(a_check_has_failed, true);
    }
    if (error == -EEXIST)
        error =
            events == record->watched_events ? 0 : os_poller_change(netpoll_fd, watch->fd, events, (uint64_t)watch->fd);
    if (!error) record->watched_events = (uint16_t)events;
    return error;
}

static struct waiter **queue_of(struct fd_watch *watch)
{
    return watch->is_queued ? &watch->record->takers : &watch->record->waiters;
}

/* Nobody queues behind a task of another share, whose weight or limit could keep it from passing an edge on. */
static bool may_queue(struct fd_watch *watch)
{
    struct waiter *first = watch->record->takers;
    return !first || (watch_of(first)->events == watch->events && watch_of(first)->share == watch->share);
}

/* 1 if there is no need to wait. */
static int join(struct fd_watch *watch, struct wait *wait, bool trusting)
{
    struct fd_record *record = watch->record;
    watch->waiter = (struct waiter){.wait = wait};
    lock_acquire(&record->lock, RANK_OBJECT);
    int result = is_closed(watch, load_relaxed(record->use)) || has_missed_an_edge(watch);
    if (!result && !(trusting && is_watched(record, watch->events))) result = register_with_poller(watch);
    if (result == -EPERM && watch->takes_any_file) result = 0;
    watch->is_queued = watch->is_taker && may_queue(watch);
    if (!result) waiters_push(queue_of(watch), &watch->waiter);
    lock_release(&record->lock);
    return result;
}

static int park(struct fd_watch *watches, size_t count, bool trusting, int64_t deadline)
{
    struct task *self = runtime_enter(false);
    size_t size = sizeof(struct wait) + count * sizeof *watches;
    struct wait on_stack, *wait = records_place(self, &on_stack, size);
    if (wait != &on_stack) watches = memcpy(wait + 1, watches, count * sizeof *watches);
    wait_init(wait, self, WAIT_FD, (void *)(intptr_t)(count ? watches->fd : -1), deadline);
    if (count && watches->is_taker)
        watches->share = (uint32_t)(uintptr_t)(self ? task_share(self) : &sched.shares.root);
    size_t joined = 0;
    int result = 0;
    while (joined < count && !(result = join(&watches[joined], wait, trusting))) joined++;
    if (!result || !wait_withdraw(wait, 0)) result = wait_park(wait, self);
    for (struct fd_watch *watch = watches; watch < watches + joined; watch++)
        if (&watch->waiter != wait->winner) waiters_leave(queue_of(watch), &watch->waiter, &watch->record->lock);
    records_release(wait, &on_stack, size);
    runtime_leave(self);
    return (int)min64(result, 0);
}

/* Sysmon keeps the coarse time only while tasks run. If it is behind, a registration is just checked sooner. */
static int64_t rough_now(void)
{
    return task_current() ? load_relaxed(coarse_now) : os_now();
}

int fd_watch_wait(struct fd_watch *watches, size_t count, bool *trusting, int64_t deadline)
{
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    int error = runtime_start();
    if (error) return error;
    int64_t now = rough_now();
    bool may_trust = *trusting;
    for (size_t i = 0; i < count; i++) *trusting &= fd_record_is_trusted(watches[i].record, watches[i].events);
    error = park(watches, count, *trusting, *trusting ? min64(deadline, now + TRUSTED_WAIT) : deadline);
    bool lapsed = *trusting && error == -ETIMEDOUT;
    if (lapsed || (may_trust && !*trusting)) {
        bool waited_long = lapsed || rough_now() - now > TRUSTED_WAIT;
        for (size_t i = 0; i < count; i++) store_relaxed(watches[i].record->waits_long, waited_long);
    }
    if (!lapsed) return error;
    *trusting = false;
    return 0;
}
