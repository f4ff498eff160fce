/* Helpers for the tests of fds and networks. Each fails the case if it cannot do its job. */
#pragma once

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/support.h"

/* A case whose body runs twice: on the main thread, and then in a task. */
#define TEST_ANYWHERE(behaviour, ...)                                                                                  \
    static void behaviour##_body(void);                                                                                \
    TEST(behaviour, __VA_ARGS__)                                                                                       \
    {                                                                                                                  \
        behaviour##_body();                                                                                            \
        run_in_task(behaviour##_body);                                                                                 \
    }                                                                                                                  \
    static void behaviour##_body(void)

/* Long enough for a call to begin its wait. */
#define BRIEFLY (5 * CEDE_MS)

/* Fails if a call gave an error, and gives its result otherwise. */
#define OK(call) checked_result(call, #call)
int checked_result(ssize_t result, const char *call);

/* ---- Fds ---- */

/* What is written to `far` can be read from `near`. */
struct link {
    int near, far;
};

/* Only LINK_TCP is made by cede; the others block. */
enum link_kind { LINK_TCP, LINK_SOCKET_PAIR, LINK_PIPE, LINK_FIFO, LINK_PTY, LINK_KINDS };

struct link link_open(int kind);
void link_close(struct link link);

/* Writes until there is no more room. Returns how many bytes that took. */
size_t fill(int fd);

/* Reads and drops this many bytes. */
void drain(int fd, size_t size);

void send_text(int fd, const char *text);
void expect_text(int fd, const char *text);

/* How many fds are open, once the runtime has opened all its own. */
int open_fd_count(void);

/* Sets the soft limit on fd numbers. Returns the one before. */
int limit_fds(int limit);

/* A path in a new folder that is removed at exit. It lasts as long as the process. */
const char *scratch_path(const char *name);

/* ---- Sockets ---- */

struct server {
    int fd;
    char address[CEDE_ADDRESS_MAX];
};

struct server server_open(const char *network, const char *address);

/* A name in the abstract namespace that no other socket has. It lasts until the next call. */
const char *abstract_name(void);

/* A stream listener, "tcp" or "unix", with no room in its backlog: a dial must wait until it accepts. */
struct server server_open_full(const char *network);

/* `host`, a colon and the server's port. It lasts until the next call. */
const char *at_port_of(const struct server *server, const char *host);

/* Moves the process, which must still have one thread, to a network of its own that has only loopback. A second call
 * does nothing. */
void enter_private_network(void);

/* Writes to a file under /proc/sys/net of that network. */
void set_network_option(const char *file, const char *value);

/* Skips the case on a kernel without IPv6 on loopback. */
void need_ipv6(void);

/* ---- Calls that wait while the case goes on ---- */

struct call {
    ssize_t (*make)(struct call *call);
    int fd;
    const char *address;
    int64_t deadline; /* 0 for a patient one */
    char data[16];
    ssize_t result;
    atomic_bool began, ended;
};

/* Functions for `make`: a read into `data`, a write of one byte, an accept, a TCP dial and a Unix one. */
ssize_t make_read(struct call *call);
ssize_t make_write(struct call *call);
ssize_t make_accept(struct call *call);
ssize_t make_dial(struct call *call);
ssize_t make_unix_dial(struct call *call);

/* A cede_fn that makes the call. */
void call_make(void *call);

/* Returns once the call has begun and every other thread is asleep; fails if the call has ended. */
void call_await_waiting(struct call *call);

/* Starts the call in the crowd, and returns once it waits. */
void call_start(struct crowd *crowd, struct call *call);

/* Starts it as a task of a new group. */
cede_group *call_start_in_group(struct call *call);

/* Waits for the call to end. */
ssize_t call_result(struct call *call);
