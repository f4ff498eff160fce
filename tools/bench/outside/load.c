/* load PORT RATE [spin]: the HTTP client of the rows that send requests at a fixed rate. It uses neither runtime.
 *
 * Request i is due at i / RATE seconds, whatever has become of the others, and its latency counts from then, even if it
 * must wait for a free connection. With a RATE of 0, a request is due whenever a connection is free. One in a hundred
 * asks for /slow, and is left out of the percentiles. With `spin` the client never sleeps, which needs a CPU of its
 * own. */
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "loopback.h"
#include "tools/common/measure.h"

#define SECOND INT64_C(1000000000)
#define WARM_UP (SECOND / 4)
#define WINDOW (2 * SECOND)

enum { CONNECTIONS = 64, SLOW_EVERY = 100, SAMPLES_MAX = 1 << 22 };

static struct connection {
    int fd;
    bool is_slow;
    int64_t due;
} connections[CONNECTIONS];

/* The free connections, in the order in which they came free. */
static struct connection *ring[CONNECTIONS];
static size_t sent, freed;

static int poller;
static int64_t measured_from, latencies[SAMPLES_MAX];
static size_t answered, samples;

static void connect_all(long port)
{
    struct sockaddr_in address = loopback_address(port);
    poller = checked(epoll_create1(0), "epoll_create1");
    for (int i = 0; i < CONNECTIONS; i++) {
        int fd = connections[i].fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
        checked(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
        checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
        watch(poller, fd, EPOLLIN, (uint64_t)i);
        ring[freed++] = &connections[i];
    }
}

static void send_request(int64_t due)
{
    struct connection *connection = ring[sent++ % CONNECTIONS];
    connection->due = due;
    connection->is_slow = sent % SLOW_EVERY == 0;
    const char *text =
        connection->is_slow ? "GET /slow HTTP/1.1\r\nHost: bench\r\n\r\n" : "GET / HTTP/1.1\r\nHost: bench\r\n\r\n";
    if (send(connection->fd, text, strlen(text), MSG_NOSIGNAL) != (ssize_t)strlen(text)) err(1, "send");
}

/* Every server here answers in one short write. */
static void take_response(struct connection *connection)
{
    char text[256] = "";
    checked((int)recv(connection->fd, text, sizeof text - 1, 0), "recv");
    if (strncmp(text, "HTTP/1.1 200 ", 13) != 0 || !strchr(text, '!')) errx(1, "the server answered '%s'", text);
    ring[freed++ % CONNECTIONS] = connection;
    if (connection->due < measured_from) return;
    answered++;
    if (!connection->is_slow && samples < SAMPLES_MAX) latencies[samples++] = measure_now() - connection->due;
}

static void take_responses(int64_t most_wait)
{
    if (most_wait > 0)
        ppoll(&(struct pollfd){poller, POLLIN, 0}, 1, &(struct timespec){most_wait / SECOND, most_wait % SECOND}, NULL);
    struct epoll_event events[CONNECTIONS];
    int count = epoll_wait(poller, events, CONNECTIONS, 0);
    for (int i = 0; i < count; i++) take_response(&connections[events[i].data.u64]);
}

static void run(long rate, bool spins)
{
    int64_t start = measure_now();
    measured_from = start + (rate ? WARM_UP : 0); /* flat out, a warm-up would leave work behind */
    for (;;) {
        int64_t now = measure_now(), due = rate ? start + (int64_t)sent * SECOND / rate : now;
        bool is_over = due >= measured_from + WINDOW && sent % SLOW_EVERY == 0, can_send = !is_over && sent < freed;
        if (is_over && freed == sent + CONNECTIONS) return;
        if (can_send && due <= now)
            send_request(due);
        else
            take_responses(spins ? 0 : can_send ? due - now : SECOND);
    }
}

static double percentile_us(int percent)
{
    return (double)measure_percentile(latencies, samples, percent) / 1e3;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4) errx(2, "usage: load PORT RATE [spin]");
    long rate = strtol(argv[2], NULL, 10);
    prctl(PR_SET_TIMERSLACK, 1);
    connect_all(strtol(argv[1], NULL, 10));
    run(rate, argc == 4);
    double seconds = (double)(measure_now() - measured_from) / SECOND;
    measure_sort(latencies, samples);
    printf("rate=%ld per_second=%.0f p50_us=%.1f p99_us=%.1f", rate, (double)answered / seconds, percentile_us(50),
           percentile_us(99));
    return 0;
}
