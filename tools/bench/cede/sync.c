/* The cost of channels and locks. Tasks that outlive their workload use only static data. */
#include <err.h>
#include <stdatomic.h>

#include "workloads.h"

enum { RING_SIZE = 503, SENDS = 2500000, LOCKINGS = 5000000 };

struct link {
    cede_chan *in;
    cede_chan *out;
};

static cede_chan *make_rendezvous(void)
{
    return must_make_channel(sizeof(int64_t), 0);
}

static void return_one_more(void *arg)
{
    const struct link *link = arg;
    int64_t value;
    while (cede_chan_recv(link->in, &value, CEDE_FOREVER) == 0) {
        value++;
        MUST(cede_chan_send(link->out, &value, CEDE_FOREVER));
    }
}

static void serve_to_partner(void *round_trips)
{
    static struct link partner;
    partner = (struct link){make_rendezvous(), make_rendezvous()};
    MUST(cede_go(return_one_more, &partner));
    for (int64_t value = 0; value < (intptr_t)round_trips;) {
        MUST(cede_chan_send(partner.in, &value, CEDE_FOREVER));
        MUST(cede_chan_recv(partner.out, &value, CEDE_FOREVER));
    }
}

static void pingpong(void)
{
    enum { ROUND_TRIPS = 2000000 };
    time_tasks(1, serve_to_partner, (void *)ROUND_TRIPS, ROUND_TRIPS);
}

static void thread_pingpong(void)
{
    enum { ROUND_TRIPS = 10000 };
    time_threads(1, serve_to_partner, (void *)ROUND_TRIPS, ROUND_TRIPS);
}

static struct link ring_links[RING_SIZE];
static cede_chan *ring_end;

static void pass_token(void *arg)
{
    const struct link *link = arg;
    int64_t hops_left;
    for (;;) {
        MUST(cede_chan_recv(link->in, &hops_left, CEDE_FOREVER));
        if (hops_left-- == 0) break;
        MUST(cede_chan_send(link->out, &hops_left, CEDE_FOREVER));
    }
    int64_t position = link - ring_links;
    MUST(cede_chan_send(ring_end, &position, CEDE_FOREVER));
}

static void ring(void)
{
    const int64_t hops = 5000000;
    ring_end = make_rendezvous();
    for (int i = 0; i < RING_SIZE; i++) ring_links[i].out = ring_links[(i + 1) % RING_SIZE].in = make_rendezvous();
    for (int i = 0; i < RING_SIZE; i++) MUST(cede_go(pass_token, &ring_links[i]));
    int64_t start = measure_now();
    int64_t position;
    MUST(cede_chan_send(ring_links[0].in, &hops, CEDE_FOREVER));
    MUST(cede_chan_recv(ring_end, &position, CEDE_FOREVER));
    if (position != hops % RING_SIZE) errx(1, "ring: the token stopped in the wrong place");
    report_time_each(start, hops);
}

static _Atomic uint64_t total_received;

static void produce(void *queue)
{
    for (uint64_t value = 0; value < SENDS; value++) MUST(cede_chan_send(queue, &value, CEDE_FOREVER));
}

static void consume(void *queue)
{
    uint64_t sum = 0;
    uint64_t value;
    while (cede_chan_recv(queue, &value, CEDE_FOREVER) == 0) sum += value;
    atomic_fetch_add(&total_received, sum);
}

/* Four producers and four consumers on one buffered channel. */
static void mpmc(void)
{
    enum { PAIRS = 4 };
    cede_chan *queue = must_make_channel(sizeof(uint64_t), 1024);
    cede_wg producers = {0};
    cede_wg consumers = {0};
    int64_t start = measure_now();
    for (int i = 0; i < PAIRS; i++) {
        MUST(cede_wg_go(&producers, produce, queue));
        MUST(cede_wg_go(&consumers, consume, queue));
    }
    MUST(cede_wg_wait(&producers, CEDE_FOREVER));
    MUST(cede_chan_close(queue));
    MUST(cede_wg_wait(&consumers, CEDE_FOREVER));
    if (total_received != (uint64_t)PAIRS * SENDS * (SENDS - 1) / 2) errx(1, "mpmc: wrong sum");
    report_time_each(start, PAIRS * SENDS);
    cede_chan_free(queue);
}

/* A plain thread feeds a task. */
static void thread_feed(void)
{
    cede_chan *queue = must_make_channel(sizeof(uint64_t), 1024);
    MUST(cede_go(consume, queue));
    time_threads(1, produce, queue, SENDS);
}

struct counter {
    cede_mutex lock;
    long count;
};

static void count_under_lock(void *arg)
{
    struct counter *counter = arg;
    for (int i = 0; i < LOCKINGS; i++) {
        cede_mutex_lock(&counter->lock);
        counter->count++;
        cede_mutex_unlock(&counter->lock);
    }
}

static void mutex(void)
{
    enum { TASKS = 8 };
    struct counter counter = {0};
    time_tasks(TASKS, count_under_lock, &counter, LOCKINGS);
    if (counter.count != TASKS * LOCKINGS) errx(1, "mutex: wrong count");
}

static void thread_mutex(void)
{
    enum { THREADS = 4 };
    struct counter counter = {0};
    time_threads(THREADS, count_under_lock, &counter, LOCKINGS);
    if (counter.count != THREADS * LOCKINGS) errx(1, "thread-mutex: wrong count");
}

const struct workload sync_workloads[] = {
    {"pingpong", pingpong},
    {"ring", ring},
    {"mpmc", mpmc},
    {"mutex", mutex},
    {"thread-pingpong", thread_pingpong},
    {"thread-feed", thread_feed},
    {"thread-mutex", thread_mutex},
    {NULL, NULL},
};
