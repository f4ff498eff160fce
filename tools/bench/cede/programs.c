/* Whole programs, and a mix of work that tests when an idle P steals. */
#include <string.h>
#include <sys/wait.h>

#include "server.h"
#include "tools/bench/side.h"
#include "tools/common/spin.h"

/* The same instructions as Go's side runs. Only 0 gives 0. */
static uint64_t work_on(uint64_t item, int steps)
{
    while (steps--) item = xorshift(item);
    return item;
}

/* ---- A gateway that asks five backends for each request ---- */

enum { BACKENDS = 5, IDLE_CONNECTIONS = 64, QUESTION_SIZE = 64 };
enum { SLOW_STEPS = 30000000 }; /* about 50 ms */

static struct backend {
    const char *address;
    cede_chan *idle; /* of fds */
} backends[BACKENDS];

/* The group's deadline ends each of these waits. */
static int ask_backend(void *arg)
{
    const struct backend *backend = arg;
    int fd;
    if (cede_chan_recv(backend->idle, &fd, CEDE_NOWAIT) != 0) fd = cede_dial("tcp4", backend->address, CEDE_FOREVER);
    if (fd < 0) return fd;
    char message[QUESTION_SIZE] = {0};
    bool answered = side_write(fd, message, sizeof message) && side_read_full(fd, message, sizeof message);
    if (!answered || cede_chan_send(backend->idle, &fd, CEDE_NOWAIT) != 0) cede_close(fd);
    return answered ? 0 : -EIO;
}

static const char *fan_out(const char *request)
{
    cede_group *group = must_make_group((cede_group_opts){.deadline = cede_after(5 * CEDE_SEC)});
    int error = 0;
    for (int i = 0; i < BACKENDS && !error; i++) error = cede_group_go(group, ask_backend, &backends[i], CEDE_FOREVER);
    if (!error) error = cede_group_wait(group, CEDE_FOREVER);
    cede_group_free(group);
    if (error || !work_on(1, strncmp(request, "GET /slow ", 10) == 0 ? SLOW_STEPS : 0))
        return "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n";
    return HTTP_HELLO;
}

/* gateway [RATE] */
static void gateway(void)
{
    char path[PATH_MAX];
    static struct program others;
    program_find(path, "backends");
    program_start(&others, (const char *[]){path, NULL});
    MUST((int)cede_read(others.output, others.text, sizeof others.text - 1, CEDE_FOREVER));
    char *addresses = others.text;
    for (int i = 0; i < BACKENDS; i++)
        backends[i] = (struct backend){strsep(&addresses, " "), must_make_channel(sizeof(int), IDLE_CONNECTIONS)};
    char address[CEDE_ADDRESS_MAX];
    server_start(fan_out, address);
    server_report_load(address, false);
    MUST(cede_close(others.output));
    waitpid(others.pid, NULL, 0);
}

/* ---- A pipeline: one task makes items, eight work on them, and one sums them ---- */

enum { ITEMS = 100000, WORKERS = 8, BUFFERED = 64 };

static cede_chan *made, *worked;

static void make_items(void *unused)
{
    (void)unused;
    for (uint64_t i = 1; i <= ITEMS; i++) MUST(cede_chan_send(made, &(uint64_t){work_on(i, 200)}, CEDE_FOREVER));
    cede_chan_close(made);
}

static void work_on_items(void *unused)
{
    (void)unused;
    for (uint64_t item; cede_chan_recv(made, &item, CEDE_FOREVER) == 0;) {
        item = work_on(item, item % 1000 == 0 ? 500000 : item % 10 == 0 ? 10000 : 500);
        MUST(cede_chan_send(worked, &item, CEDE_FOREVER));
    }
}

static void run_workers(void *unused)
{
    cede_wg workers = {0};
    start_tasks(&workers, WORKERS, work_on_items, unused);
    MUST(cede_wg_wait(&workers, CEDE_FOREVER));
    cede_chan_close(worked);
}

static void pipeline(void)
{
    made = must_make_channel(sizeof(uint64_t), BUFFERED);
    worked = must_make_channel(sizeof(uint64_t), BUFFERED);
    int64_t start = measure_now();
    MUST(cede_go(make_items, NULL));
    MUST(cede_go(run_workers, NULL));
    uint64_t sum = 0;
    for (uint64_t item; cede_chan_recv(worked, &item, CEDE_FOREVER) == 0;) sum += work_on(item, 400);
    report_time_each(start, ITEMS);
    report("checksum=%llx", (unsigned long long)sum);
}

/* ---- A ping-pong pair that starts jobs, which another P could run ---- */

enum { JOBS = 2000, TRIPS_PER_LOOK = 16 };

static cede_chan *pings, *pongs;

static void return_pings(void *unused)
{
    (void)unused;
    while (cede_chan_recv(pings, NULL, CEDE_FOREVER) == 0) MUST(cede_chan_send(pongs, NULL, CEDE_FOREVER));
}

/* Turns the time of its start into its wait. */
static void job(void *arg)
{
    int64_t *time = arg;
    *time = measure_now() - *time;
    spin_for(100 * US);
}

static void pair_and_jobs(void)
{
    static int64_t waits[JOBS];
    spin_calibrate();
    pings = must_make_channel(0, 1); /* so that a send never waits, and the pair's steps always come in one order */
    pongs = must_make_channel(0, 1);
    MUST(cede_go(return_pings, NULL));
    cede_wg jobs = {0};
    long trips = 0;
    int64_t start = measure_now();
    for (int i = 0; i < JOBS; i++) {
        waits[i] = measure_now();
        int64_t next = waits[i] + 250 * US;
        MUST(cede_wg_go(&jobs, job, &waits[i]));
        for (; measure_now() < next; trips += TRIPS_PER_LOOK) {
            for (int trip = 0; trip < TRIPS_PER_LOOK; trip++) {
                MUST(cede_chan_send(pings, NULL, CEDE_FOREVER));
                MUST(cede_chan_recv(pongs, NULL, CEDE_FOREVER));
            }
        }
    }
    MUST(cede_wg_wait(&jobs, CEDE_FOREVER));
    report_time_each(start, trips);
    report_durations(waits, JOBS);
}

const struct workload program_workloads[] = {
    {"gateway", gateway}, {"pipeline", pipeline}, {"pair-and-jobs", pair_and_jobs}, {NULL, NULL}};
