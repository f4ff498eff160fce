/* What the runtime knows of each fd number: its waiters, the edges that the poller has reported, and who is using it.
 *
 * The poller reports edges, not levels. A caller notes the count of edges, tries its system call, and parks only if the
 * count has not moved; so no edge is lost, and a stale one costs a try.
 *
 * Calls that use up what they wait for, such as reads and accepts, are takers, and queue. An edge wakes only the first.
 * Whatever comes of its wake, it then passes the edge on, if the fd is still ready and the next has not tried since.
 * Every other waiter is woken by each edge that concerns it.
 *
 * cede_close must not free the number while a call is between its check and its system call, or that call could read
 * from the number's next file. So calls count themselves as users, and the last one does the closing. */
#pragma once

#include "core/io/fd.h"
#include "core/sched/netpoll.h"
#include "core/sched/wait.h"

/* For TSan. Which fd is the other end of which is not known, so all share one key. */
#define FD_ORDER_KEY (&netpoll_fd)

enum direction { FD_READING, FD_WRITING };

struct fd_record {
    _Atomic uint64_t use; /* a generation in the high half; FD_CLOSING; the count of users */
    struct lock lock;
    atomic_uint edges[2];      /* by direction */
    atomic_uchar write_lock;   /* see write_lock.h */
    atomic_bool write_is_long; /* its holder has needed more than one try */
    struct waiter *takers;     /* all for the same events, and in one share */
    struct waiter *waiters;    /* the rest */

    /* A plain close leaves all of these stale, so each is only a hint. */
    uint16_t watched_events;
    atomic_uchar reach;     /* see message.c */
    atomic_bool made_here;  /* and so, most likely, closed by cede_close */
    atomic_uchar checks;    /* that found its registration still good */
    atomic_bool is_pipe;    /* of a kind that can be asked not to block */
    atomic_bool is_tcp;     /* where a short read means that there was no more; cleared once the peer has shut down */
    atomic_bool waits_long; /* its last wait outlasted TRUSTED_WAIT */
    atomic_uint drained_at; /* one more than the read edges before the last short read; else 0 */
    atomic_short kept_error[2]; /* that cut a call short, for the next call */
    _Atomic uint64_t kept_for;  /* the identity of that error's file */
} OWN_CACHE_LINE;

/* One fd's part in a wait. */
struct fd_watch {
    struct waiter waiter;
    struct fd_record *record;
    int fd, events;
    uint32_t generation;
    unsigned edges;      /* as noted before the try */
    bool takes_any_file; /* as poll does: one that cannot be polled just never has an edge */
    bool is_taker;       /* so after each wait that gives 0, and any try that follows, it calls fd_watch_pass_on */
    bool is_queued;      /* among the record's takers */
    uint32_t share;      /* a taker's, as the low half of its address */
};

enum { FD_CHUNK_RECORDS = 1 << 15 };

extern HIDDEN struct fd_record *_Atomic fd_chunks[];

struct fd_record *fd_record_in_new_chunk(int fd);

/* For fd >= 0. Null when out of memory. */
static inline struct fd_record *fd_record(int fd)
{
    struct fd_record *chunk = load_acquire(fd_chunks[(unsigned)fd / FD_CHUNK_RECORDS]);
    return LIKELY(chunk) ? &chunk[(unsigned)fd % FD_CHUNK_RECORDS] : fd_record_in_new_chunk(fd);
}

/* Whether a wait for `events` would trust the fd's registration, and so end by itself in a moment. */
bool fd_record_is_trusted(struct fd_record *record, int events);

/* The rest are called outside the runtime, and return 0 or an error. */

int fd_watch_init(struct fd_watch *watch, struct fd_ref ref, int events);

/* Notes the edges, and counts the caller as a user. -EBADF if the fd has been closed since fd_ref. */
int fd_watch_begin_try(struct fd_watch *watch);
void fd_watch_end_try(struct fd_watch *watch);

void fd_watch_pass_on(struct fd_watch *watch);

/* Waits for an edge on any of the fds, or for the moment at which stale hints must be checked. 0 means: try again.
 * *trusting is true before a call's first wait. -EPERM if an fd cannot be polled, unless its watch takes any file. */
int fd_watch_wait(struct fd_watch *watches, size_t count, bool *trusting, int64_t deadline);
