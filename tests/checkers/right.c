/* A right program, of which no checker may report anything. Its shared data is ordered by cede's calls alone. */
#include <cede.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/checkers/throw.h"

enum { TASKS = 4, ROUNDS = 50 };

#define MUST(call) ((call) ? abort() : (void)0)

static void run_all(cede_fn *fn, void *arg, cede_opts opts)
{
    cede_wg wg = {0};
    for (int i = 0; i < TASKS; i++) MUST(cede_wg_go_with(&wg, fn, arg, &opts));
    MUST(cede_wg_wait(&wg, CEDE_FOREVER));
}

static __attribute__((noinline)) void fill(char *bytes, size_t size)
{
    for (volatile char *byte = bytes; byte < bytes + size; byte++) *byte = 1;
}

static __attribute__((noinline)) void use_stack(void)
{
    char bytes[4096];
    fill(bytes, sizeof bytes);
    errno = 0;
}

/* None ends until all have had a turn, which takes preemption. */
static void spin(void *arrived)
{
    atomic_fetch_add_explicit((atomic_int *)arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit((atomic_int *)arrived, memory_order_relaxed) < TASKS) use_stack();
}

static __attribute__((noinline)) void jump_from(int depth, jmp_buf target)
{
    char bytes[40];
    fill(bytes, sizeof bytes);
    cede_yield();
    if (depth > 0) jump_from(depth - 1, target);
    if (depth == 0) longjmp(target, 1);
}

static void unwind(void *unused)
{
    (void)unused;
    jmp_buf target;
    if (!setjmp(target)) jump_from(8, target);
    use_stack();
    MUST(!throw_and_catch());
    use_stack();
}

static struct {
    cede_mutex mutex;
    cede_rwlock rwlock;
    cede_cond cond;
    cede_once once;
    int locked, written, arrived, set_once;
} shared;

static void set_once(void *unused)
{
    (void)unused;
    cede_sleep(CEDE_MS); /* so that others wait */
    shared.set_once = 1;
}

static void use_locks(void *unused)
{
    (void)unused;
    MUST(cede_once_do(&shared.once, set_once, NULL) || !shared.set_once);
    for (int i = 0; i < ROUNDS; i++) {
        if (i % 3 == 0) cede_mutex_lock(&shared.mutex);
        if (i % 3 == 1) (cede_mutex_lock)(&shared.mutex);
        while (i % 3 == 2 && cede_mutex_trylock(&shared.mutex)) cede_yield();
        shared.locked++;
        if (i % 5 == 0) cede_yield();
        i % 2 ? cede_mutex_unlock(&shared.mutex) : (cede_mutex_unlock)(&shared.mutex);
    }
}

static void use_rwlock(void *unused)
{
    (void)unused;
    for (int i = 0; i < ROUNDS; i++) {
        cede_rwlock_wrlock(&shared.rwlock);
        shared.written++;
        cede_rwlock_unlock(&shared.rwlock);
        cede_rwlock_rdlock(&shared.rwlock);
        cede_yield();
        MUST(shared.written <= i);
        cede_rwlock_unlock(&shared.rwlock);
    }
}

static void meet(void *unused)
{
    (void)unused;
    cede_mutex_lock(&shared.mutex);
    if (shared.arrived == TASKS - 1) cede_cond_broadcast(&shared.cond);
    shared.arrived++;
    while (shared.arrived < TASKS) MUST(cede_cond_wait(&shared.cond, &shared.mutex, CEDE_FOREVER));
    cede_mutex_unlock(&shared.mutex);
}

struct parcel {
    char *text;
    long padding[4];
};

static void produce(void *chan)
{
    for (int i = 0; i < ROUNDS; i++)
        MUST(cede_chan_send(chan, &(struct parcel){.text = strdup("parcel")}, CEDE_FOREVER));
    MUST(cede_chan_close(chan));
    cede_chan_free(chan);
}

static void consume(size_t capacity, bool by_select)
{
    struct parcel parcel = {0};
    cede_case option = {.chan = cede_chan_new(sizeof parcel, capacity), .op = CEDE_RECV, .elem = &parcel};
    MUST(cede_go(produce, cede_chan_ref(option.chan)));
    while (by_select ? !cede_select(&option, 1, CEDE_FOREVER) && !option.result
                     : !cede_chan_recv(option.chan, &parcel, CEDE_FOREVER))
        free(parcel.text); // NOLINT(clang-analyzer-unix.Malloc): a select refills it
    cede_chan_free(option.chan);
}

static int await_cancellation(void *value)
{
    MUST(cede_sleep_until(CEDE_FOREVER) != -ECANCELED);
    ++*(int *)value;
    return 0;
}

static void use_group(void)
{
    int value = 0;
    cede_group *group = cede_group_new(NULL);
    MUST(cede_group_go(group, await_cancellation, &value, CEDE_FOREVER));
    cede_sleep(CEDE_MS);
    value = 1;
    cede_group_free(group);
    MUST(value != 2);
}

static int before_write;

static void write_byte(void *fd)
{
    before_write = 1;
    MUST(cede_write(*(int *)fd, "x", 1, CEDE_FOREVER) != 1);
}

static void use_socket(void)
{
    static int dialled;
    char address[CEDE_ADDRESS_MAX], byte;
    int listener = cede_listen("tcp", "127.0.0.1:0");
    MUST(cede_local_address(listener, address));
    dialled = cede_dial("tcp", address, CEDE_FOREVER);
    int accepted = cede_accept(listener, CEDE_FOREVER);
    MUST(cede_go(write_byte, &dialled));
    MUST(cede_read(accepted, &byte, 1, CEDE_FOREVER) != 1 || byte != 'x' || !before_write);
    MUST(cede_close(accepted) || cede_close(dialled) || cede_close(listener));
}

/* Parks for good, with the only pointers to two blocks. */
static void hold_blocks(void *parked)
{
    static cede_local local;
    char *blocks[] = {malloc(100)};
    MUST(cede_local_set(&local, malloc(100)));
    cede_wg_done(parked);
    cede_chan_send(cede_chan_new(sizeof blocks, 0), blocks, CEDE_FOREVER);
}

static void exercise(void *unused)
{
    (void)unused;
    for (int movable = 0; movable < 2; movable++) {
        atomic_int arrived = 0;
        run_all(spin, &arrived, (cede_opts){.movable = movable});
        run_all(unwind, NULL, (cede_opts){.movable = movable, .name = "unwinder"});
    }
    run_all(use_locks, NULL, (cede_opts){0});
    run_all(use_rwlock, NULL, (cede_opts){.packable = true});
    run_all(meet, NULL, (cede_opts){0});
    MUST(shared.locked != TASKS * ROUNDS || shared.written != TASKS * ROUNDS);
    for (int i = 0; i < 4; i++) consume(i / 2, i % 2);
    use_group();
    use_socket();

    static cede_wg parked;
    cede_wg_add(&parked, 2);
    MUST(cede_go(hold_blocks, &parked));
    MUST(cede_go_with(hold_blocks, &parked, &(cede_opts){.packable = true, .name = "holder"}));
    MUST(cede_wg_wait(&parked, CEDE_FOREVER));
    cede_sleep(10 * CEDE_MS);
    MUST(cede_dump(open("/dev/null", O_WRONLY)));
}

int main(void)
{
    return cede_run(exercise, NULL);
}
