/* Stacks under mlockall(MCL_FUTURE), which backs the whole of an ordinary mapping. */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support.h"

enum { TASKS = 200, STACK_SIZE = 1 << 20, DEPTH = 256 << 10 };

static char *_Atomic frames[TASKS];
static cede_chan *release;

static void lock_future_memory(void)
{
    test_needs_native(OWN_MEMORY_ACCOUNT);
    test_not_under(ASAN | TSAN, OWN_MEMORY_ACCOUNT);
    if (status_field("Seccomp")) test_skip("a process without a seccomp filter");
    size_t size = (size_t)4 * TASKS * STACK_SIZE;
    void *room = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mlock2(room, size, MLOCK_ONFAULT) != 0) test_skip("permission to lock the stacks' address space");
    munmap(room, size);
    assert_int_equal(mlockall(MCL_FUTURE), 0);
}

/* Of the pages that lie within DEPTH below the tasks' frames. One that is no longer mapped is not resident. */
static size_t resident_pages(void)
{
    size_t page = (size_t)getpagesize(), count = 0;
    for (int i = 0; i < TASKS; i++) {
        unsigned char is_resident[DEPTH / 4096] = {0};
        mincore((void *)(((uintptr_t)frames[i] & -page) + page - DEPTH), DEPTH, is_resident);
        for (size_t j = 0; j < DEPTH / page; j++) count += is_resident[j] & 1;
    }
    return count;
}

static void park(void *frame)
{
    *(char *_Atomic *)frame = __builtin_frame_address(0);
    cede_chan_recv(release, NULL, CEDE_FOREVER);
}

/* Some never end, or whole chunks of stacks would be unmapped. */
static void go_deep_and_park(void *frame)
{
    enum { SURVIVOR_ONE_IN = 8 };
    char deep[DEPTH];
    explicit_bzero(deep, sizeof deep);
    *(char *_Atomic *)frame = __builtin_frame_address(0);
    cede_chan_recv(release, NULL, CEDE_FOREVER);
    if (((char *_Atomic *)frame - frames) % SURVIVOR_ONE_IN == 0) cede_sleep_until(CEDE_FOREVER);
}

static void start_all(cede_wg *tasks, cede_fn *fn, bool packable)
{
    lock_future_memory();
    release = cede_chan_new(0, 0);
    cede_opts opts = {.stack_size = STACK_SIZE, .packable = packable};
    for (int i = 0; i < TASKS; i++) assert_int_equal(cede_wg_go_with(tasks, fn, &frames[i], &opts), 0);
    for (int i = 0; i < TASKS; i++) EVENTUALLY(frames[i]);
}

static void end_all(cede_wg *tasks)
{
    assert_int_equal(cede_chan_close(release), 0);
    join_tasks(tasks);
}

TEST(only_touched_pages_are_resident_and_they_are_locked, .procs = 2)
{
    cede_wg tasks = {0};
    start_all(&tasks, park, false);
    assert_in_range(resident_pages(), TASKS, 3 * TASKS);
    assert_true(status_field("VmLck") >= TASKS * STACK_SIZE / 1024);
    end_all(&tasks);
}

TEST(a_packed_task_keeps_no_locked_page, .procs = 2)
{
    cede_wg tasks = {0};
    start_all(&tasks, park, true);
    EVENTUALLY(read_stats().stacks < TASKS / 2);
    assert_true(status_field("RssAnon") < TASKS * DEPTH / 1024 / 2);
    end_all(&tasks);
}

TEST(locked_pages_go_back_after_a_peak, .procs = 2)
{
    static cede_wg tasks;
    start_all(&tasks, go_deep_and_park, false);
    size_t peak = resident_pages();
    assert_true(peak >= (size_t)TASKS * DEPTH / (size_t)getpagesize());
    assert_int_equal(cede_chan_close(release), 0);
    EVENTUALLY(resident_pages() < peak / 2);
}
