/* A hog shows that it runs by counting steps. None ever ends: the judge kills the process. */
#include "hogs.h"

#include <cede.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "tools/common/measure.h"

#define FILL_BYTES ((size_t)256 << 20)
#define LOCK_HOLD (5 * CEDE_MS)

static const struct timespec block_time = {.tv_nsec = 20 * CEDE_MS};

/* One for all the hogs, to bound the memory. Volatile, so that the compiler cannot drop a fill that nobody reads. */
static char *volatile fill_area;

void must(int result, const char *call)
{
    if (result >= 0) return;
    dprintf(STDERR_FILENO, "cede-stress: %s: %s\n", call, strerror(-result));
    _exit(1);
}

static void must_libc(bool succeeded, const char *call)
{
    if (!succeeded) must(-errno, call);
}

__attribute__((always_inline)) static inline void count_step(struct hog *hog)
{
    uint64_t steps = atomic_load_explicit(&hog->steps, memory_order_relaxed);
    atomic_store_explicit(&hog->steps, steps + 1, memory_order_relaxed);
}

static void start_task(const struct hog *hog, cede_fn *body, void *arg)
{
    must(cede_go_with(body, arg, &(cede_opts){.movable = hog->movable}), "cede_go_with");
}

void hog_start(struct hog *hog)
{
    start_task(hog, scenarios[hog->kind].body, hog);
}

static void loop_hog(void *hog)
{
    for (;;) count_step(hog);
}

static void memset_hog(void *hog)
{
    for (unsigned char byte = 1;; byte++) {
        memset(fill_area, byte, FILL_BYTES);
        count_step(hog);
    }
}

/* Most of these sizes miss the per-thread cache, so most of the time goes by under an arena's lock. */
static void malloc_hog(void *arg)
{
    enum { BLOCKS = 64, LARGEST = 16384 };
    struct hog *hog = arg;
    void *volatile blocks[BLOCKS] = {0};
    for (;;) {
        int slot = rand_r(&hog->seed) % BLOCKS;
        free(blocks[slot]);
        blocks[slot] = malloc(1 + rand_r(&hog->seed) % LARGEST);
        must_libc(blocks[slot], "malloc");
        count_step(hog);
    }
}

/* Here and in read_hog, EINTR is a failure: preemption must not be seen. */
static void sleep_hog(void *hog)
{
    for (;;) {
        must_libc(nanosleep(&block_time, NULL) == 0, "nanosleep");
        count_step(hog);
    }
}

static void read_hog(void *hog)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    must_libc(timer >= 0, "timerfd_create");
    must_libc(timerfd_settime(timer, 0, &(struct itimerspec){block_time, block_time}, NULL) == 0, "timerfd_settime");
    for (;;) {
        uint64_t expiries;
        must_libc(read(timer, &expiries, sizeof expiries) >= 0, "read");
        count_step(hog);
    }
}

/* A pthread mutex is unfair, and the starvation that it causes is not the runtime's. So a task waits for `held`
 * with `next` in hand, which keeps the other from taking `held` twice in a row. */
struct contested {
    pthread_mutex_t next, held;
    struct hog *hog;
};

static void take(struct contested *locks, pthread_mutex_t *mutex)
{
    if (pthread_mutex_trylock(mutex) == 0) return;
    locks->hog->lock_waits++;
    pthread_mutex_lock(mutex);
}

static void compute_under_lock(struct contested *locks)
{
    take(locks, &locks->next);
    take(locks, &locks->held);
    pthread_mutex_unlock(&locks->next);
    for (int64_t end = measure_now() + LOCK_HOLD; measure_now() < end;) continue;
    pthread_mutex_unlock(&locks->held);
}

static void mutex_rival(void *locks)
{
    for (;;) compute_under_lock(locks);
}

static void mutex_hog(void *hog)
{
    struct contested locks = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, hog};
    start_task(hog, mutex_rival, &locks);
    for (;;) {
        compute_under_lock(&locks);
        count_step(hog);
    }
}

static void pingpong_partner(void *table)
{
    for (;;) {
        must(cede_chan_recv(table, NULL, CEDE_FOREVER), "cede_chan_recv");
        must(cede_chan_send(table, NULL, CEDE_FOREVER), "cede_chan_send");
    }
}

static void pingpong_hog(void *hog)
{
    cede_chan *table = cede_chan_new(0, 0);
    must(table ? 0 : -ENOMEM, "cede_chan_new");
    start_task(hog, pingpong_partner, table);
    for (;;) {
        must(cede_chan_send(table, NULL, CEDE_FOREVER), "cede_chan_send");
        must(cede_chan_recv(table, NULL, CEDE_FOREVER), "cede_chan_recv");
        count_step(hog);
    }
}

static void spawn_hog(void *hog)
{
    count_step(hog);
    hog_start(hog);
}

static void yield_hog(void *hog)
{
    for (;;) {
        count_step(hog);
        cede_yield();
    }
}

static void check_hog(void *arg)
{
    struct hog *hog = arg;
    for (;;) {
        check_once((uint64_t)rand_r(&hog->seed));
        count_step(hog);
    }
}

const struct scenario scenarios[SCENARIOS] = {
    [LOOP] = {"loop", "a loop that makes no calls", "rounds", loop_hog, false},
    [MEMSET] = {"memset", "one memset of 256 MiB after another", "fills", memset_hog, false},
    [MALLOC] = {"malloc", "malloc and free of up to 16 KiB", "mallocs", malloc_hog, false},
    [SLEEP] = {"sleep", "a raw nanosleep of 20 ms, over and over", "sleeps", sleep_hog, true},
    [READ] = {"read", "a raw read that blocks for 20 ms, over and over", "reads", read_hog, true},
    [MUTEX] = {"mutex", "two tasks that take turns to compute under a pthread mutex", "holds", mutex_hog, true},
    [PINGPONG] = {"pingpong", "two tasks that wake each other through a channel", "trips", pingpong_hog, false},
    [SPAWN] = {"spawn", "a chain of tasks, each of which starts the next", "spawns", spawn_hog, false},
    [YIELD] = {"yield", "a loop around cede_yield", "yields", yield_hog, false},
    [CHECK] = {"check", "pairs of tasks, one movable, that check their own results", "checks", check_hog, false},
    [MIX] = {"mix", "all of these together, in an order drawn from the seed", NULL, NULL, false},
};

/* The mix deals from a shuffled deck, so that no kind comes twice before every kind has come once. */
static void shuffle_kinds(int deck[KINDS], unsigned seed)
{
    for (int i = 0; i < KINDS; i++) deck[i] = i;
    for (int i = KINDS - 1; i > 0; i--) {
        int other = rand_r(&seed) % (i + 1), kind = deck[other];
        deck[other] = deck[i];
        deck[i] = kind;
    }
}

/* Returns the time of one fill, once the pages are there. */
static int64_t make_fill_area(void)
{
    fill_area = malloc(FILL_BYTES);
    must(fill_area ? 0 : -ENOMEM, "malloc");
    memset(fill_area, 1, FILL_BYTES);
    int64_t start = measure_now();
    memset(fill_area, 2, FILL_BYTES);
    return measure_now() - start;
}

/* Each reader has a descriptor, and the usual soft limit is 1024. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    must_libc(getrlimit(RLIMIT_NOFILE, &limit) == 0, "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    must_libc(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

int64_t hogs_prepare(struct hog *hogs, int count, int scenario, int seed, bool movable)
{
    int deck[KINDS];
    shuffle_kinds(deck, seed);
    bool present[KINDS] = {false};
    for (int i = 0; i < count; i++) {
        int kind = scenario == MIX ? deck[i % KINDS] : scenario;
        hogs[i].kind = kind;
        hogs[i].seed = (unsigned)seed + i;
        hogs[i].movable = movable && !scenarios[kind].blocks_thread;
        present[kind] = true;
    }
    if (present[READ]) allow_many_descriptors();
    return present[MEMSET] ? make_fill_area() : 0;
}
