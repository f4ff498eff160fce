/* Packable tasks give their stack pages back while they wait, and wake with every byte in place. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/support.h"

enum { WORDS = 24, LARGE = 100, PIPES = 64 };

enum way { BY_RECEIVE, BY_SEND, BY_SELECT, BY_TIMER, BY_READ, BY_WAIT_GROUP, BY_MUTEX, BY_RWLOCK, BY_COND, WAYS };

struct large {
    unsigned char bytes[LARGE];
};

static struct {
    cede_chan *down, *up, *picked, *never;
    int pipes[PIPES][2];
    cede_wg gate;
    cede_mutex mutex, cond_mutex;
    cede_rwlock rwlock;
    cede_cond cond;
    bool open;
    atomic_bool timers_end;
    atomic_long waiting, intact;
} world;

static struct large large_of(unsigned char seed)
{
    struct large large;
    for (int i = 0; i < LARGE; i++) large.bytes[i] = (unsigned char)(seed + i);
    return large;
}

static void assert_whole(const struct large *large)
{
    struct large expected = large_of(large->bytes[0]);
    assert_memory_equal(large, &expected, sizeof expected);
}

/* Each reader wakes all the others of its pipe, so only one task in a hundred reads. */
static enum way way_of(uintptr_t number)
{
    enum way way = number % WAYS;
    return way == BY_READ && number / WAYS % 100 ? BY_RECEIVE : way;
}

static void wait_in_select(void)
{
    struct large got = {0};
    cede_case cases[] = {{.chan = world.never, .op = CEDE_RECV}, {.chan = world.picked, .op = CEDE_RECV, .elem = &got}};
    assert_int_equal(cede_select(cases, COUNT_OF(cases), CEDE_FOREVER), 1);
    assert_int_equal(cases[1].result, 0);
    assert_whole(&got);
}

static void wait_by(enum way way, uintptr_t number)
{
    struct large large = way == BY_SEND ? large_of((unsigned char)number) : (struct large){0};
    switch (way) {
    case BY_RECEIVE:
        assert_int_equal(cede_chan_recv(world.down, &large, cede_after(3600 * CEDE_SEC)), 0);
        assert_whole(&large);
        break;
    case BY_SEND:
        assert_int_equal(cede_chan_send(world.up, &large, CEDE_FOREVER), 0);
        break;
    case BY_SELECT:
        wait_in_select();
        break;
    case BY_TIMER:
        while (!world.timers_end) assert_int_equal(cede_sleep(4 * CEDE_SEC), 0);
        break;
    case BY_READ:
        assert_int_equal(cede_read(world.pipes[number % PIPES][0], large.bytes, 1, CEDE_FOREVER), 1);
        assert_int_equal(large.bytes[0], 'x');
        break;
    case BY_WAIT_GROUP:
        assert_int_equal(cede_wg_wait(&world.gate, CEDE_FOREVER), 0);
        break;
    case BY_MUTEX:
        cede_mutex_lock(&world.mutex);
        cede_mutex_unlock(&world.mutex);
        break;
    case BY_RWLOCK:
        cede_rwlock_rdlock(&world.rwlock);
        cede_rwlock_unlock(&world.rwlock);
        break;
    default:
        cede_mutex_lock(&world.cond_mutex);
        while (!world.open) assert_int_equal(cede_cond_wait(&world.cond, &world.cond_mutex, CEDE_FOREVER), 0);
        cede_mutex_unlock(&world.cond_mutex);
    }
}

static void wait_and_check(void *arg)
{
    uint64_t seed = (uintptr_t)arg;
    volatile uint64_t words[WORDS];
    volatile uint64_t *volatile into_own_stack = &words[1];
    for (int i = 0; i < WORDS; i++) words[i] = random_next(&seed);
    world.waiting++;
    wait_by(way_of((uintptr_t)arg), (uintptr_t)arg);
    seed = (uintptr_t)arg;
    for (int i = 0; i < WORDS; i++) assert_int_equal(into_own_stack[i - 1], random_next(&seed));
    world.intact++;
}

static void wake_by(enum way way, uintptr_t number)
{
    struct large large = large_of((unsigned char)number);
    if (way == BY_RECEIVE || way == BY_SELECT)
        assert_int_equal(cede_chan_send(way == BY_SELECT ? world.picked : world.down, &large, patient_deadline()), 0);
    if (way == BY_READ) assert_int_equal(write(world.pipes[number % PIPES][1], "x", 1), 1);
    if (way != BY_SEND) return;
    assert_int_equal(cede_chan_recv(world.up, &large, patient_deadline()), 0);
    assert_whole(&large);
}

static void pack_and_wake(uintptr_t count)
{
    cede_chan **chans[] = {&world.down, &world.up, &world.picked, &world.never};
    for (size_t i = 0; i < COUNT_OF(chans); i++) *chans[i] = cede_chan_new(sizeof(struct large), 0);
    for (int i = 0; i < PIPES; i++) assert_int_equal(pipe(world.pipes[i]), 0);
    cede_wg_add(&world.gate, 1);
    cede_mutex_lock(&world.mutex);
    cede_rwlock_wrlock(&world.rwlock);

    cede_wg tasks = {0};
    for (uintptr_t number = 0; number < count; number++)
        assert_int_equal(cede_wg_go_with(&tasks, wait_and_check, (void *)number, &(cede_opts){.packable = true}), 0);
    for (long seen = 0; seen < (long)count; seen = world.waiting) EVENTUALLY(world.waiting > seen);
    /* Those that sleep wake now and then; all the rest must be packed. */
    EVENTUALLY(read_stats().stacks <= count / WAYS + 8);

    world.timers_end = true;
    for (uintptr_t number = 0; number < count; number++) wake_by(way_of(number), number);
    cede_wg_done(&world.gate);
    cede_mutex_unlock(&world.mutex);
    cede_rwlock_unlock(&world.rwlock);
    cede_mutex_lock(&world.cond_mutex);
    world.open = true;
    cede_cond_broadcast(&world.cond);
    cede_mutex_unlock(&world.cond_mutex);
    assert_int_equal(cede_wg_wait(&tasks, CEDE_FOREVER), 0);
    assert_int_equal(world.intact, count);
}

TEST(a_million_packed_tasks_wake_with_their_stacks_intact, .procs = 2, .in_task = true, .seconds = 240)
{
    test_needs_native("the speed for a million stacks");
    pack_and_wake(1000000);
}

TEST(packed_tasks_are_woken_by_a_plain_thread, .procs = 1)
{
    pack_and_wake(2000);
}

static void receive_once(void *chan)
{
    world.waiting++;
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_FOREVER), -EPIPE);
}

static int64_t memory_in_use(void)
{
    return (status_field("VmRSS") + status_field("VmPTE")) * 1024;
}

TEST(a_packed_task_takes_a_fraction_of_a_page, .procs = 2)
{
    test_needs_native(OWN_MEMORY_ACCOUNT);
    enum { TASKS = 50000 };
    cede_chan *gate = cede_chan_new(0, 0);
    cede_wg tasks = {0};
    int64_t before = memory_in_use();
    for (int i = 0; i < TASKS; i++)
        assert_int_equal(cede_wg_go_with(&tasks, receive_once, gate, &(cede_opts){.packable = true}), 0);
    EVENTUALLY(world.waiting == TASKS && read_stats().stacks == 0);
    assert_in_range((memory_in_use() - before) / TASKS, 1, 1377);
    cede_chan_close(gate);
    join_tasks(&tasks);
}

static void wait_on_own_stack(void *published)
{
    cede_wg own = {0};
    cede_wg_add(&own, 1);
    *(cede_wg * _Atomic *)published = &own;
    assert_int_equal(cede_wg_wait(&own, CEDE_FOREVER), 0);
}

/* The witness parks later. Once it is packed, the first task has had its chance. */
TEST(a_task_that_waits_on_an_object_in_its_own_stack_is_left_alone, .procs = 1, .env = "CEDE_SLICE=1h")
{
    cede_wg tasks = {0}, *_Atomic own = NULL;
    cede_chan *gate = cede_chan_new(0, 0);
    assert_int_equal(cede_wg_go_with(&tasks, wait_on_own_stack, &own, &(cede_opts){.packable = true}), 0);
    EVENTUALLY(atomic_load(&own) != NULL);
    assert_int_equal(cede_wg_go_with(&tasks, receive_once, gate, &(cede_opts){.packable = true}), 0);
    EVENTUALLY(world.waiting && read_stats().stacks <= 1);
    assert_int_equal(read_stats().stacks, 1);
    cede_wg_done(own);
    cede_chan_close(gate);
    join_tasks(&tasks);
}

static const cede_opts packable = {.packable = true};

static void receive_and_be_done(void *wg)
{
    receive_once(world.down);
    cede_wg_done(wg);
}

static __attribute__((noinline)) void count_children_on_own_stack(bool by_hand)
{
    cede_wg lasting = {0}, brief = {0};
    if (by_hand) cede_wg_add(&lasting, 1);
    assert_int_equal(by_hand ? cede_go_with(receive_and_be_done, &lasting, &packable)
                             : cede_wg_go_with(&lasting, receive_once, world.down, &packable),
                     0);
    assert_int_equal(cede_wg_go_with(&brief, return_at_once, NULL, &packable), 0);
    join_tasks(&brief);
    receive_once(world.up);
    join_tasks(&lasting);
}

static void count_children_and_wait_again(void *by_hand)
{
    count_children_on_own_stack(by_hand);
    receive_once(world.never);
}

TEST(a_task_that_counts_others_on_its_own_stack_is_packed_only_after_they_end, .procs = 1, .env = "CEDE_SLICE=1h")
{
    for (uintptr_t by_hand = 0; by_hand < 2; by_hand++) {
        cede_chan **chans[] = {&world.down, &world.up, &world.never};
        for (size_t i = 0; i < COUNT_OF(chans); i++) *chans[i] = cede_chan_new(0, 0);
        world.waiting = 0;
        cede_wg tasks = {0};
        assert_int_equal(cede_wg_go_with(&tasks, count_children_and_wait_again, (void *)by_hand, &packable), 0);
        EVENTUALLY(world.waiting == 2);
        cede_sleep(CEDE_SEC); /* four times what packing takes */
        EVENTUALLY(read_stats().stacks == 1);
        cede_chan_close(world.down);
        EVENTUALLY(read_stats().tasks == 1);
        cede_chan_close(world.up);
        EVENTUALLY(world.waiting == 3);
        EVENTUALLY(read_stats().stacks == 0);
        cede_chan_close(world.never);
        join_tasks(&tasks);
    }
}

static __attribute__((noinline)) int recurse(volatile char *above, int depth)
{
    volatile char frame[1024] = {*above};
    return depth ? recurse(frame, depth - 1) + frame[0] : 0;
}

static void overflow_after_waking(void *chan)
{
    receive_once(chan);
    recurse(&(char){1}, 1000);
}

TEST(a_task_that_was_packed_wakes_guarded, .procs = 1, .dies_by = SIGSEGV, .prints = "stack overflow")
{
    cede_chan *gate = cede_chan_new(0, 0);
    cede_wg tasks = {0};
    assert_int_equal(cede_wg_go_with(&tasks, overflow_after_waking, gate, &(cede_opts){.packable = true}), 0);
    EVENTUALLY(world.waiting && read_stats().stacks == 0);
    cede_chan_close(gate);
    join_tasks(&tasks);
}

static void sleep_for_about_the_packing_time(void *arg)
{
    uint64_t state = (uintptr_t)arg;
    for (int round = 0; round < 4; round++) {
        volatile uint64_t word = state;
        uint64_t before = state;
        cede_sleep((int64_t)(250 + random_below(&state, 300)) * CEDE_MS);
        assert_int_equal(word, before);
        word = 0;
    }
}

TEST(waking_races_with_packing, .procs = 2)
{
    cede_wg tasks = {0};
    for (uintptr_t seed = 1; seed <= 10000; seed++)
        assert_int_equal(
            cede_wg_go_with(&tasks, sleep_for_about_the_packing_time, (void *)seed, &(cede_opts){.packable = true}), 0);
    EVENTUALLY(read_stats().stacks >= 1000);
    EVENTUALLY(read_stats().tasks > read_stats().stacks + 100);
    join_tasks(&tasks);
}
