/* The memory that a burst of tasks took goes back to the system, and can be used again. */
#include <stdatomic.h>

#include "tests/support.h"

#define NO_SHADOW "memory without a sanitizer's shadow"

static int64_t resident_kib(void)
{
    return status_field("VmRSS");
}

static void wait_for_gate(void *gate)
{
    assert_int_equal(cede_chan_recv(gate, NULL, CEDE_FOREVER), -EPIPE);
}

/* A few tasks outlive each burst, so that no slab of descriptors is wholly free. */
TEST(the_memory_of_queued_tasks_goes_back, .procs = 1, .in_task = true, .seconds = 120)
{
    test_needs_native(OWN_MEMORY_ACCOUNT);
    test_not_under(ASAN | TSAN, NO_SHADOW);
    enum { TASKS = 1000000, SURVIVOR_ONE_IN = 10000 };
    cede_chan *gate = cede_chan_new(0, 0);
    cede_wg survivors = {0};
    int64_t before = resident_kib(), first_size = 0;
    for (int round = 0; round < 2; round++) {
        cede_wg burst = {0};
        atomic_int ran = 0;
        cede_preempt_off();
        for (int i = 0; i < TASKS; i++) {
            assert_int_equal(cede_wg_go(&burst, count_one, &ran), 0);
            if (i % SURVIVOR_ONE_IN == 0) start_task(&survivors, wait_for_gate, gate);
        }
        assert_true(resident_kib() > before + (48 << 10));
        cede_preempt_on();
        join_tasks(&burst);
        assert_int_equal(ran, TASKS);
        EVENTUALLY(resident_kib() < before + (12 << 10));
        if (!round) first_size = status_field("VmData");
    }
    /* The second burst's survivors have 50 MB of stacks; new descriptors for it would take 64 MB more. */
    assert_true(status_field("VmData") < first_size + (96 << 10));
    cede_chan_close(gate);
    join_tasks(&survivors);
}

struct burst {
    cede_chan *gate;
    size_t depth;
    atomic_int waiting;
};

static void wait_at_depth(void *arg)
{
    struct burst *burst = arg;
    size_t depth = burst->depth;
    volatile unsigned char frame[depth];
    for (size_t i = 0; i < depth; i++) frame[i] = (unsigned char)(i | 1);
    burst->waiting++;
    wait_for_gate(burst->gate);
    for (size_t i = 0; i < depth; i++)
        if (frame[i] != (unsigned char)(i | 1)) fail_msg("byte %zu of a packed frame changed", i);
}

/* Again a few outlive each burst. Their copies lie among those that are given back. */
TEST(the_memory_of_packed_tasks_goes_back_whatever_their_depth, .procs = 2, .seconds = 120)
{
    test_needs_native(OWN_MEMORY_ACCOUNT);
    test_not_under(ASAN | TSAN, NO_SHADOW);
    enum { TASKS = 10000, SURVIVOR_ONE_IN = 100, ROUNDS = 3 };
    static struct burst lasting[ROUNDS];
    static const cede_opts packable = {.packable = true};
    cede_wg survivors = {0};
    int64_t before = resident_kib();
    for (int round = 0; round < ROUNDS; round++) {
        struct burst burst = {cede_chan_new(0, 0), .depth = 2000 + 700 * (size_t)round};
        lasting[round] = (struct burst){cede_chan_new(0, 0), .depth = burst.depth};
        cede_wg tasks = {0};
        for (int i = 0; i < TASKS; i++) {
            assert_int_equal(cede_wg_go_with(&tasks, wait_at_depth, &burst, &packable), 0);
            if (i % SURVIVOR_ONE_IN) continue;
            assert_int_equal(cede_wg_go_with(&survivors, wait_at_depth, &lasting[round], &packable), 0);
        }
        EVENTUALLY(burst.waiting == TASKS && read_stats().stacks == 0);
        assert_true(resident_kib() > before + (20 << 10));
        cede_chan_close(burst.gate);
        join_tasks(&tasks);
        EVENTUALLY(resident_kib() < before + (10 << 10));
    }
    for (int round = 0; round < ROUNDS; round++) cede_chan_close(lasting[round].gate);
    join_tasks(&survivors);
}
