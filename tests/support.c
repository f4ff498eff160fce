#include "tests/support.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static int64_t emulator_threads;

int64_t status_field(const char *name)
{
    if (strstr(name, "RSS") || strstr(name, "Rss")) {
        test_needs_native(OWN_MEMORY_ACCOUNT);
        test_not_under(ASAN | TSAN, OWN_MEMORY_ACCOUNT);
    }
    FILE *status = fopen("/proc/self/status", "re");
    assert_non_null(status);
    int64_t value = -1;
    size_t length = strlen(name);
    for (char line[256]; value < 0 && fgets(line, sizeof line, status);)
        if (strncmp(line, name, length) == 0 && line[length] == ':') value = strtoll(line + length + 1, NULL, 10);
    (void)fclose(status);
    if (value < 0) fail_msg("/proc/self/status has no field %s", name);
    return strcmp(name, "Threads") == 0 ? value - emulator_threads : value;
}

__attribute__((constructor)) static void count_emulator_threads(void)
{
    if (test_emulator()) emulator_threads = status_field("Threads") - 1;
}

cede_stats read_stats(void)
{
    cede_stats stats;
    cede_read_stats(&stats);
    return stats;
}

int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    assert_int_equal(clock_gettime(clock, &time), 0);
    return time.tv_sec * CEDE_SEC + time.tv_nsec;
}

int64_t process_cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void limit_address_space_growth(int64_t bytes)
{
    test_needs_native(ADDRESS_SPACE_LIMIT);
    test_not_under(ASAN | TSAN, ROOM_TO_LIMIT);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = bytes == UNLIMITED ? limit.rlim_max : (rlim_t)(status_field("VmSize") * 1024 + bytes);
    assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
}

void drop_root_after_start(void)
{
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    if (geteuid() != 0 || setuid(61987) != 0) test_skip("root, to drop");
}

int64_t patient_deadline(void)
{
    return cede_now() + PATIENCE * test_slowdown();
}

void compute_for(int64_t cpu_ns)
{
    /* gVisor's clock moves in steps of 10 ms. */
    int64_t longest_step = test_on_gvisor() ? INT64_MAX : 400 * CEDE_US;
    for (int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID); cpu_ns > 0;) {
        for (volatile int i = 0; i < 10000; i++) continue;
        int64_t after = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        /* A step outside this range compared the clocks of two threads, or took in another task's run. */
        if (after > before && after - before < longest_step) cpu_ns -= after - before;
        before = after;
    }
}

struct spinner {
    _Alignas(64) _Atomic uint64_t rounds;
    atomic_bool stop;
};

struct spinners {
    cede_wg running;
    int count;
    struct spinner each[];
};

static void spin(void *arg)
{
    struct spinner *spinner = arg;
    for (uint64_t rounds = 1; !atomic_load_explicit(&spinner->stop, memory_order_relaxed); rounds++)
        atomic_store_explicit(&spinner->rounds, rounds, memory_order_relaxed);
}

struct spinners *spinners_start(int count)
{
    size_t size = sizeof(struct spinners) + (size_t)count * sizeof(struct spinner);
    struct spinners *spinners = aligned_alloc(_Alignof(struct spinners), size);
    assert_non_null(spinners);
    memset(spinners, 0, size);
    spinners->count = count;
    for (int i = 0; i < count; i++) start_task(&spinners->running, spin, &spinners->each[i]);
    return spinners;
}

uint64_t spinner_rounds(const struct spinners *spinners, int index)
{
    return atomic_load(&spinners->each[index].rounds);
}

void spinners_await_progress(const struct spinners *spinners)
{
    uint64_t *before = calloc((size_t)spinners->count, sizeof *before);
    assert_non_null(before);
    for (int i = 0; i < spinners->count; i++) before[i] = spinner_rounds(spinners, i);
    for (int i = 0; i < spinners->count; i++) EVENTUALLY(spinner_rounds(spinners, i) > before[i]);
    free(before);
}

void spinners_stop(struct spinners *spinners)
{
    for (int i = 0; i < spinners->count; i++) spinners->each[i].stop = true;
    join_tasks(&spinners->running);
    free(spinners);
}

void return_at_once(void *unused)
{
    (void)unused;
}

void count_one(void *counter)
{
    atomic_fetch_add((atomic_int *)counter, 1);
}

void join_tasks(cede_wg *wg)
{
    assert_int_equal(cede_wg_wait(wg, patient_deadline()), 0);
}

void start_task(cede_wg *wg, cede_fn *fn, void *arg)
{
    assert_int_equal(cede_wg_go_with(wg, fn, arg, &(cede_opts){.movable = test_movable}), 0);
}

void call_body(void *body)
{
    (*(void (**)(void))body)();
}

void run_in_task(void (*body)(void))
{
    assert_int_equal(cede_run(call_body, &body), 0);
}

static void *enter_crowd_thread(void *arg)
{
    struct crowd_thread *thread = arg;
    thread->fn(thread->arg);
    return NULL;
}

void crowd_start(struct crowd *crowd, cede_fn *fn, void *arg)
{
    bool odd = crowd->started++ % 2;
    if (crowd->kind == CROWD_OF_TASKS || (crowd->kind == CROWD_MIXED && odd)) {
        start_task(&crowd->tasks, fn, arg);
        return;
    }
    assert_true(crowd->thread_count < COUNT_OF(crowd->threads));
    struct crowd_thread *thread = &crowd->threads[crowd->thread_count++];
    *thread = (struct crowd_thread){.fn = fn, .arg = arg};
    assert_int_equal(pthread_create(&thread->id, NULL, enter_crowd_thread, thread), 0);
}

void crowd_join(struct crowd *crowd)
{
    join_tasks(&crowd->tasks);
    while (crowd->thread_count) assert_int_equal(pthread_join(crowd->threads[--crowd->thread_count].id, NULL), 0);
}

/* SplitMix64, which takes any seed, 0 included. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    return random_next(state) % bound;
}

int64_t random_deadline(uint64_t *state)
{
    static const int64_t ranges[] = {0, CEDE_US, 10 * CEDE_US, 100 * CEDE_US};
    int64_t range = ranges[random_below(state, COUNT_OF(ranges))];
    return range ? cede_now() + (int64_t)random_below(state, (uint64_t)range) : CEDE_NOWAIT;
}

struct child run_built(const char *command, const char *env, double seconds)
{
    char *words = strdup(command), *rest;
    const char *argv[32] = {test_built(strtok_r(words, " ", &rest))};
    for (size_t i = 1; (argv[i] = strtok_r(NULL, " ", &rest)); i++) assert_true(i + 1 < COUNT_OF(argv));
    struct child child = child_exec(argv, (struct child_options){.env = env, .seconds = seconds});
    free(words);
    return child;
}

void assert_exited(const struct child *child, int exit_code)
{
    if (child->exit_code == exit_code) return;
    (void)fprintf(stderr, "%s%s", child->out, child->err);
    if (child->timed_out) fail_msg("%s", "the child was killed at its time limit");
    if (child->signal) fail_msg("the child was ended by a signal: %s", strsignal(child->signal));
    fail_msg("the child's exit status is %d, not %d", child->exit_code, exit_code);
}

void assert_died_by(const struct child *child, int signal)
{
    if (child->signal != signal)
        fail_msg("signal %d, status %d, not signal %d:\n%s%s", child->signal, child->exit_code, signal, child->out,
                 child->err);
}
