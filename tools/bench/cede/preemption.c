/* How the P is taken from tasks that compute or block. */
#include <err.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tools/bench/hogs.h"
#include "workloads.h"

enum { SPINNERS = 4 };

/* A turn takes some microseconds at the least, whatever the slice. */
#define MOST_TURNS ((size_t)(WINDOW / (10 * US)))

static struct {
    int64_t start;
    double *_Atomic owner; /* the work counter of the spinner that ran last */
    int64_t *lengths;
    atomic_size_t count;
} turns;

/* A turn has ended when a spinner sees that another ran in between. */
static void time_turns(void *arg)
{
    double *work = arg;
    atomic_store(&turns.owner, work);
    int64_t begin = measure_now();
    for (int64_t last = begin; last - turns.start < WINDOW; ++*work) {
        int64_t now = measure_now();
        if (atomic_load(&turns.owner) != work) {
            size_t index = atomic_fetch_add(&turns.count, 1);
            if (index >= MOST_TURNS) errx(1, "slice: the spinners run at the same time, not in turns");
            turns.lengths[index] = last - begin;
            atomic_store(&turns.owner, work);
            begin = now = measure_now();
        }
        last = now;
    }
}

static void slice(void)
{
    MUST(cede_maxprocs(1));
    double work[SPINNERS] = {0};
    cede_wg group = {0};
    turns.lengths = must_allocate(MOST_TURNS, sizeof *turns.lengths);
    turns.start = measure_now();
    for (int i = 0; i < SPINNERS; i++) MUST(cede_wg_go(&group, time_turns, &work[i]));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    size_t count = turns.count;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) total += turns.lengths[i];
    report_durations(turns.lengths, count);
    report("mean_us=%.1f jain=%.5f", (double)total / (double)count / US, measure_jain(work, SPINNERS));
    free(turns.lengths);
}

static void scramble(void *arg)
{
    uint64_t *value = arg;
    uint64_t x = *value;
    for (int i = 0; i < 40000000; i++) x = xorshift(x);
    *value = x;
}

/* A fixed amount of computing, shared among the Ps. */
static void spin(void)
{
    uint64_t values[SPINNERS] = {1, 2, 3, 4};
    cede_wg group = {0};
    int64_t start = measure_now();
    for (int i = 0; i < SPINNERS; i++) MUST(cede_wg_go(&group, scramble, &values[i]));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    report_time(start);
    uint64_t checksum = values[0] ^ values[1] ^ values[2] ^ values[3];
    if (checksum != UINT64_C(6185594040096594035)) errx(1, "spin: wrong checksum");
    report("checksum=%#016" PRIx64, checksum);
}

static void start_movable(void (*task)(void *), void *arg)
{
    MUST(cede_go_with(task, arg, &(cede_opts){.movable = true}));
}

/* work-movable [SPINNERS] */
static void work_movable(void)
{
    hogs_measure(argument(1, 64), hog_spin, start_movable);
}

/* threads [SPINNERS]: the kernel's highest count, from the start until a while after every movable spinner has run.
 * That takes a slice for each, so give it a short one. */
static void threads(void)
{
    int64_t start = measure_now();
    hogs_start(argument(1, 10000), hog_spin, start_movable);
    long peak = 0;
    for (int samples_left = 50; samples_left > 0;) {
        long now = measure_status("Threads");
        if (now > peak) peak = now;
        if (hogs_have_all_run()) samples_left--;
        cede_sleep(10 * CEDE_MS);
    }
    report("threads=%ld", peak);
    report_time(start);
}

static void send_time(void *channel)
{
    int64_t now = measure_now();
    MUST(cede_chan_send(channel, &now, CEDE_FOREVER));
}

/* handoff [BUSY_MS]: how soon the next task runs when this one blocks its thread. With no argument the call is
 * marked. With one it is not, and comes after that much computing, as in a busy program. */
static void handoff(void)
{
    const int64_t blocked = 20 * MS;
    int64_t busy = argument(0, 0) * MS;
    bool marked = busy == 0;
    MUST(cede_maxprocs(1));
    cede_chan *ran = must_make_channel(sizeof(int64_t), 1);
    int64_t *delays = must_allocate((size_t)(WINDOW / blocked + 1), sizeof *delays);
    size_t n = 0;
    for (int64_t start = measure_now(); measure_now() - start < WINDOW; n++) {
        for (int64_t until = measure_now() + busy; measure_now() < until;) continue;
        cede_yield(); /* start on a fresh slice */
        MUST(cede_go(send_time, ran));
        int64_t before = measure_now();
        if (marked) cede_blocking_begin();
        sleep_thread(blocked);
        if (marked) cede_blocking_end();
        int64_t ran_at;
        MUST(cede_chan_recv(ran, &ran_at, CEDE_FOREVER));
        delays[n] = ran_at - before;
    }
    report_durations(delays, n);
    free(delays);
    cede_chan_free(ran);
}

const struct workload preemption_workloads[] = {
    {"slice", slice},     {"spin", spin},       {"work-movable", work_movable},
    {"threads", threads}, {"handoff", handoff}, {NULL, NULL},
};
