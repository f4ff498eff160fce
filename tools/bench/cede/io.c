/* The cost of pipes and connections, with both ends in this process. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/bench/side.h"
#include "workloads.h"

enum { MESSAGE_SIZE = 64 };

struct end {
    int in;
    int out;
    int round_trips;
};

static void ask(void *arg)
{
    const struct end *end = arg;
    char message[MESSAGE_SIZE] = {0};
    for (int i = 0; i < end->round_trips; i++)
        if (!side_write(end->out, message, sizeof message) || !side_read_full(end->in, message, sizeof message))
            errx(1, "a question got no answer");
}

static void answer(void *arg)
{
    const struct end *end = arg;
    char message[MESSAGE_SIZE];
    for (int i = 0; i < end->round_trips; i++)
        if (!side_read_full(end->in, message, sizeof message) || !side_write(end->out, message, sizeof message))
            errx(1, "a question could not be answered");
}

/* Ends 0 and 1 talk to each other, then 2 and 3, and so on, all at once. */
static void time_conversations(struct end *ends, long conversations)
{
    cede_wg group = {0};
    int64_t start = measure_now();
    for (long i = 0; i < 2 * conversations; i++) MUST(cede_wg_go(&group, i % 2 ? ask : answer, &ends[i]));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time_each(start, conversations * ends->round_trips);
}

/* The pipes do not block, as Go's do not. */
static void pipe_pingpong(void)
{
    enum { ROUND_TRIPS = 30000 };
    int there[2];
    int back[2];
    if (pipe2(there, O_NONBLOCK | O_CLOEXEC) != 0 || pipe2(back, O_NONBLOCK | O_CLOEXEC) != 0) err(1, "pipe2");
    time_conversations((struct end[]){{there[0], back[1], ROUND_TRIPS}, {back[0], there[1], ROUND_TRIPS}}, 1);
}

static int must_open(int fd, const char *what)
{
    must(fd, what);
    return fd;
}

static void allow_most_fds(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) err(1, "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) err(1, "setrlimit");
}

/* connections [COUNT]: Unix sockets, two fds for each. Making them is not timed. */
static void connections(void)
{
    enum { ROUND_TRIPS = 4 };
    long count = argument(1, 10000);
    allow_most_fds();
    char address[CEDE_ADDRESS_MAX];
    (void)snprintf(address, sizeof address, "@cede-bench-%d", getpid());
    int listener = must_open(cede_listen("unix", address), "cede_listen");
    struct end *ends = must_allocate(2 * (size_t)count, sizeof *ends);
    for (long i = 0; i < 2 * count; i++) {
        int fd = i % 2 ? side_accept(listener) : must_open(cede_dial("unix", address, CEDE_FOREVER), "cede_dial");
        ends[i] = (struct end){fd, fd, ROUND_TRIPS};
    }
    time_conversations(ends, count);
    free(ends);
}

struct mailbox {
    int fd;
    cede_chan *receipts;
};

static void read_messages(void *arg)
{
    const struct mailbox *mailbox = arg;
    for (char message[MESSAGE_SIZE]; side_read_full(mailbox->fd, message, sizeof message);)
        MUST(cede_chan_send(mailbox->receipts, NULL, CEDE_FOREVER));
}

/* readers [COUNT]: all read one pipe. A message is written once the one before has been read. */
static void readers(void)
{
    enum { MESSAGES = 50000 };
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) err(1, "pipe2");
    static struct mailbox mailbox;
    mailbox = (struct mailbox){ends[0], must_make_channel(0, 0)};
    for (long i = argument(1, 1000); i; i--) MUST(cede_go(read_messages, &mailbox));
    cede_sleep(50 * CEDE_MS);
    char message[MESSAGE_SIZE] = {0};
    int64_t start = measure_now();
    for (int i = 0; i < MESSAGES; i++) {
        if (!side_write(ends[1], message, sizeof message)) errx(1, "readers: a write failed");
        MUST(cede_chan_recv(mailbox.receipts, NULL, CEDE_FOREVER));
    }
    report_time_each(start, MESSAGES);
}

static void keep_all(void *listener)
{
    for (;;) side_accept((int)(intptr_t)listener);
}

static void dial_and_keep(void *address)
{
    must_open(cede_dial("tcp4", address, CEDE_FOREVER), "cede_dial");
}

/* dials [COUNT]: all at once, so that the kernel must grow the fd table. */
static void dials(void)
{
    allow_most_fds();
    int listener = must_open(cede_listen("tcp4", "127.0.0.1:0"), "cede_listen");
    char address[CEDE_ADDRESS_MAX];
    MUST(cede_local_address(listener, address));
    MUST(cede_go(keep_all, (void *)(intptr_t)listener));
    cede_wg group = {0};
    int64_t start = measure_now();
    start_tasks(&group, argument(1, 2000), dial_and_keep, address);
    long most = 0;
    for (bool is_over = false; !is_over;) {
        is_over = cede_wg_wait(&group, cede_after(20 * CEDE_MS)) == 0;
        long threads = measure_status("Threads");
        if (threads > most) most = threads;
    }
    report_time(start);
    report("threads=%ld", most);
}

static void hang_up_on_all(void *listener)
{
    for (;;) MUST(cede_close(side_accept((int)(intptr_t)listener)));
}

/* Over loopback TCP, one at a time. */
static void dial(void)
{
    enum { DIALS = 3000 };
    int listener = must_open(cede_listen("tcp4", "127.0.0.1:0"), "cede_listen");
    char address[CEDE_ADDRESS_MAX];
    MUST(cede_local_address(listener, address));
    MUST(cede_go(hang_up_on_all, (void *)(intptr_t)listener));
    int64_t start = measure_now();
    for (int i = 0; i < DIALS; i++) {
        int fd = must_open(cede_dial("tcp4", address, CEDE_FOREVER), "cede_dial");
        char byte;
        if (cede_read(fd, &byte, 1, CEDE_FOREVER) != 0) errx(1, "dial: the server did not hang up");
        MUST(cede_close(fd));
    }
    report_time_each(start, DIALS);
}

static void echo_datagrams(void *socket)
{
    int fd = (int)(intptr_t)socket;
    char message[MESSAGE_SIZE];
    for (char from[CEDE_ADDRESS_MAX];;) {
        MUST((int)cede_read_from(fd, message, sizeof message, from, CEDE_FOREVER));
        MUST((int)cede_write_to(fd, message, sizeof message, from, CEDE_FOREVER));
    }
}

/* Opens a socket on loopback, with a task to serve it, and returns another that is connected to it. */
static int dial_own_server(const char *network, cede_fn *serve)
{
    int server = must_open(cede_listen(network, "127.0.0.1:0"), "cede_listen");
    char address[CEDE_ADDRESS_MAX];
    MUST(cede_local_address(server, address));
    MUST(cede_go(serve, (void *)(intptr_t)server));
    return must_open(cede_dial(network, address, CEDE_FOREVER), "cede_dial");
}

static void udp(void)
{
    enum { ROUND_TRIPS = 20000 };
    int fd = dial_own_server("udp4", echo_datagrams);
    time_tasks(1, ask, &(struct end){fd, fd, ROUND_TRIPS}, ROUND_TRIPS);
}

enum { BLOCK_SIZE = 64 << 10, BLOCKS = 8000 };

static void send_blocks(void *listener)
{
    static char block[BLOCK_SIZE];
    int fd = side_accept((int)(intptr_t)listener);
    for (int i = 0; i < BLOCKS; i++)
        if (!side_write(fd, block, sizeof block)) errx(1, "stream: a write failed");
}

static void stream(void)
{
    static char block[BLOCK_SIZE];
    int fd = dial_own_server("tcp4", send_blocks);
    int64_t start = measure_now();
    for (int i = 0; i < BLOCKS; i++)
        if (!side_read_full(fd, block, sizeof block)) errx(1, "stream: a read failed");
    report_time_each(start, BLOCKS);
}

const struct workload io_workloads[] = {
    {"udp", udp},   {"stream", stream}, {"pipe", pipe_pingpong}, {"connections", connections},
    {"dial", dial}, {"dials", dials},   {"readers", readers},    {NULL, NULL}};
