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
#include "tools/common/spin.h"

#define FILL_BYTES ((size_t)256 << 20)
#define LOCK_HOLD (5 * CEDE_MS)
#define LEAF_WORK (5 * CEDE_US)

enum { TREE_DEPTH = 22 };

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

/* Hogs and newcomers share this function, so that a scheduler cannot tell them apart by it. */
static void enter(void *arg)
{
    struct hog *hog = arg;
    if (hog) kinds[hog->kind].body(hog);
}

void hog_start(struct hog *hog)
{
    start_task(hog, enter, hog);
}

int64_t hog_time_newcomer(void)
{
    cede_wg ended = {0};
    int64_t start = measure_now();
    must(cede_wg_go(&ended, enter, NULL), "cede_wg_go");
    must(cede_wg_wait(&ended, CEDE_FOREVER), "cede_wg_wait");
    return measure_now() - start;
}

static void loop_hog(void *hog)
{
    spin_counting(&((struct hog *)hog)->steps, SPIN_FOR_EVER);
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

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ns / CEDE_SEC, ns % CEDE_SEC};
}

void sleep_raw(int64_t ns)
{
    struct timespec length = to_timespec(ns);
    must_libc(nanosleep(&length, NULL) == 0, "nanosleep");
}

static void sleep_in_cede(int64_t ns)
{
    cede_sleep(ns);
}

static void sleep_until_multiple_of(int64_t period)
{
    cede_sleep_until((cede_now() / period + 1) * period);
}

static void keep_rhythm(struct hog *hog, void (*nap)(int64_t ns))
{
    for (;;) {
        nap(hog->rhythm.nap);
        count_step(hog);
        spin_counting(&hog->rounds, hog->rhythm.work);
    }
}

static void sleep_hog(void *hog)
{
    keep_rhythm(hog, sleep_raw);
}

static void nap_hog(void *hog)
{
    keep_rhythm(hog, sleep_in_cede);
}

static void herd_hog(void *hog)
{
    keep_rhythm(hog, sleep_until_multiple_of);
}

/* Returns an fd that becomes readable once in each of the hog's naps. */
static int open_timer(const struct hog *hog, int flags)
{
    struct timespec period = to_timespec(hog->rhythm.nap);
    int timer = timerfd_create(CLOCK_MONOTONIC, flags);
    must_libc(timer >= 0, "timerfd_create");
    must_libc(timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0, "timerfd_settime");
    return timer;
}

/* EINTR is a failure here too. */
static void read_hog(void *hog)
{
    for (int timer = open_timer(hog, 0);; count_step(hog)) {
        uint64_t expiries;
        must_libc(read(timer, &expiries, sizeof expiries) >= 0, "read");
    }
}

/* It is without its thread for half of the time, since at the thread limit the others could rightly wait for ever. */
static void locked_read_hog(void *arg)
{
    struct hog *hog = arg;
    for (int timer = open_timer(hog, TFD_NONBLOCK);; count_step(hog)) {
        uint64_t expiries;
        cede_lock_thread();
        must((int)cede_read(timer, &expiries, sizeof expiries, CEDE_FOREVER), "cede_read");
        cede_unlock_thread();
        cede_sleep(hog->rhythm.nap / 2);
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

static void compute_under_cede_mutex(cede_mutex *mutex)
{
    cede_mutex_lock(mutex);
    spin_for(LOCK_HOLD);
    cede_mutex_unlock(mutex);
}

static void lock_rival(void *mutex)
{
    for (;;) compute_under_cede_mutex(mutex);
}

static void lock_hog(void *hog)
{
    cede_mutex mutex = {0};
    start_task(hog, lock_rival, &mutex);
    for (;; count_step(hog)) compute_under_cede_mutex(&mutex);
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

static void work_if_any(struct hog *hog)
{
    if (hog->rhythm.work) spin_counting(&hog->rounds, hog->rhythm.work);
}

static void spawn_hog(void *hog)
{
    count_step(hog);
    work_if_any(hog);
    hog_start(hog);
}

static void yield_hog(void *hog)
{
    for (;;) {
        count_step(hog);
        work_if_any(hog);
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

struct subtree {
    struct hog *hog;
    int depth;
};

static void fork_and_join(void *arg)
{
    const struct subtree *tree = arg;
    if (!tree->depth) {
        spin_for(LEAF_WORK);
        tree->hog->steps++; /* leaves run on several Ps at once */
        return;
    }
    struct subtree half = {tree->hog, tree->depth - 1};
    cede_opts opts = {.movable = tree->hog->movable};
    cede_wg halves = {0};
    for (int i = 0; i < 2; i++) must(cede_wg_go_with(&halves, fork_and_join, &half, &opts), "cede_wg_go_with");
    must(cede_wg_wait(&halves, CEDE_FOREVER), "cede_wg_wait");
}

static void tree_hog(void *hog)
{
    for (;;) fork_and_join(&(struct subtree){hog, TREE_DEPTH});
}

const struct kind_traits kinds[KINDS] = {
    [LOOP] = {"rounds", loop_hog, 1, false},
    [MEMSET] = {"fills", memset_hog, 1, false},
    [MALLOC] = {"mallocs", malloc_hog, 1, false},
    [SLEEP] = {"sleeps", sleep_hog, 1, true},
    [READ] = {"reads", read_hog, 1, true},
    [MUTEX] = {"holds", mutex_hog, 2, true},
    [PINGPONG] = {"trips", pingpong_hog, 2, false},
    [SPAWN] = {"spawns", spawn_hog, 2, false},
    [YIELD] = {"yields", yield_hog, 1, false},
    [CHECK] = {"checks", check_hog, 3, false},
    [NAP] = {"naps", nap_hog, 1, false},
    [LOCK] = {"locks", lock_hog, 2, false},
    [HERD] = {"wakes", herd_hog, 1, false},
    [TREE] = {"leaves", tree_hog, TREE_DEPTH + 1, false},
    [LOCKED_READ] = {"polls", locked_read_hog, 1, true},
};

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

void hogs_prepare(struct hog *hogs, int count, int seed, bool movable)
{
    int64_t fill_time = 0;
    for (int i = 0; i < count; i++) {
        struct hog *hog = &hogs[i];
        hog->seed = (unsigned)seed + i;
        hog->movable = movable && !kinds[hog->kind].blocks_thread;
        if (hog->kind == READ || hog->kind == LOCKED_READ) allow_many_descriptors();
        if (hog->kind == MEMSET && !fill_time) fill_time = make_fill_area();
        if (hog->kind == MEMSET) hog->fill_time = fill_time;
    }
}
