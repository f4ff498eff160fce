/* Stacks: their sizes, their guards, and when their memory is taken and given back. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/reports.h"
#include "tests/sanitizers.h"
#include "tests/support.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define GUARD (68 * KIB / (size_t)getpagesize() * (size_t)getpagesize())
/* What the runtime may keep for itself at the top of a stack. */
#define OVERHEAD (8 * KIB)

static cede_wg tasks, gate;
static atomic_int at_gate;

static void start_with_stack(cede_fn *fn, void *arg, size_t stack_size)
{
    assert_int_equal(cede_wg_go_with(&tasks, fn, arg, &(cede_opts){.stack_size = stack_size}), 0);
}

/* Fills that many bytes of its stack, and finds them unchanged after the wait. */
static void wait_at_gate(void *bytes)
{
    size_t count = (size_t)bytes / sizeof(uintptr_t);
    volatile uintptr_t words[count];
    for (size_t i = 0; i < count; i++) words[i] = (uintptr_t)&words[i];
    at_gate++;
    assert_int_equal(cede_wg_wait(&gate, CEDE_FOREVER), 0);
    for (size_t i = 0; i < count; i++)
        if (words[i] != (uintptr_t)&words[i]) fail_msg("%s", "a parked task's stack changed");
}

static void park_tasks(int count, size_t bytes_used, size_t stack_size)
{
    int expected = at_gate + count;
    for (int i = 0; i < count; i++) start_with_stack(wait_at_gate, (void *)bytes_used, stack_size);
    EVENTUALLY(at_gate == expected);
}

static void open_gate(void)
{
    cede_wg_done(&gate);
    join_tasks(&tasks);
}

/* ---- Sizes and guards: a child overflows a stack, and the parent sees how far it got ---- */

struct overflow {
    size_t stack_size; /* 0 for the default */
    size_t frame_size;
    bool under_run;
    int parked_meanwhile; /* tasks that start between the victim's first run and its overflow */
};

/* In memory that the parent shares. */
static volatile struct reach {
    uintptr_t top, lowest_written;
} * reach;

static void refuse_guard_advice(int error)
{
    refuse_system_call(SYS_madvise, 2, ADVISE_GUARD_INSTALL, error);
    refuse_system_call(SYS_process_madvise, 3, ADVISE_GUARD_INSTALL, error);
}

/* Writes only the far end of each frame, as a function with a large buffer may. */
__attribute__((noinline)) static void descend(size_t frame_size)
{
    volatile char frame[frame_size];
    frame[0] = 1;
    reach->lowest_written = (uintptr_t)frame;
    if (frame[0]) descend(frame_size);
    frame[0] = 0;
}

static cede_wg victim_gate;

static void overflow_when_woken(void *arg)
{
    reach->top = (uintptr_t)__builtin_frame_address(0);
    join_tasks(&victim_gate);
    descend(((struct overflow *)arg)->frame_size);
}

static void overflow_among_neighbours(void *arg)
{
    struct overflow *overflow = arg;
    cede_wg_add(&gate, 1);
    park_tasks(2, 64, overflow->stack_size);
    if (overflow->under_run) assert_int_equal(cede_run(overflow_when_woken, arg), 0);

    cede_wg_add(&victim_gate, 1);
    start_with_stack(overflow_when_woken, arg, overflow->stack_size);
    EVENTUALLY(reach->top);
    park_tasks(2 + overflow->parked_meanwhile, 64, overflow->stack_size);
    cede_wg_done(&victim_gate);
    join_tasks(&tasks);
}

/* Returns how many bytes the task had used when SIGSEGV ended the process. */
static size_t bytes_used_by(struct overflow overflow, const char *env)
{
    reach = mmap(NULL, sizeof *reach, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(reach, MAP_FAILED);
    struct child child = child_call(overflow_among_neighbours, &overflow, (struct child_options){.env = env});
    if (child.signal != SIGSEGV) fail_msg("signal %d, status %d: %s", child.signal, child.exit_code, child.err);
    assert_true(reach->lowest_written != 0);
    return reach->top - reach->lowest_written;
}

/* The task must have had all of a stack of this size, and have written nothing in or beyond its guard. */
static void assert_stopped_at(size_t stack_size, struct overflow overflow, const char *env)
{
    assert_in_range(bytes_used_by(overflow, env), stack_size - GUARD - OVERHEAD - overflow.frame_size,
                    stack_size - GUARD);
}

static void assert_guard_stops_every_frame(void)
{
    static const size_t frame_sizes[] = {16, 16 * KIB, 64 * KIB};
    for (size_t i = 0; i < COUNT_OF(frame_sizes); i++)
        assert_stopped_at(256 * KIB, (struct overflow){.stack_size = 256 * KIB, .frame_size = frame_sizes[i]}, NULL);
}

TEST(the_guard_stops_small_and_large_frames)
{
    assert_guard_stops_every_frame();
}

TEST(a_kernel_without_guard_advice_still_gives_guards)
{
    refuse_guard_advice(EINVAL);
    assert_guard_stops_every_frame();
}

TEST(a_kernel_that_only_claims_to_take_guard_advice_still_gives_guards, .procs = 1)
{
    refuse_guard_advice(0);
    assert_guard_stops_every_frame();
}

TEST(a_stack_has_the_size_asked_for, .procs = 1)
{
    assert_stopped_at(128 * KIB, (struct overflow){.stack_size = 1, .frame_size = 16}, NULL);
    assert_stopped_at(16 * MIB, (struct overflow){.stack_size = 16 * MIB, .frame_size = 16 * KIB}, NULL);
    assert_stopped_at(GIB, (struct overflow){.stack_size = GIB, .frame_size = 64 * KIB}, NULL);
    size_t odd_size = 600001;
    assert_in_range(bytes_used_by((struct overflow){.stack_size = odd_size, .frame_size = 16}, NULL),
                    odd_size - GUARD - OVERHEAD, 2 * odd_size);
}

TEST(the_default_sizes_follow_the_setting, .procs = 1)
{
    struct overflow plain = {.frame_size = KIB}, under_run = {.frame_size = KIB, .under_run = true};
    assert_stopped_at(512 * KIB, plain, NULL);
    assert_stopped_at(8 * MIB, under_run, NULL);
    assert_stopped_at(2 * MIB, plain, "CEDE_STACK=2 MiB");
    assert_stopped_at(256 * KIB, under_run, "CEDE_STACK=0.25m");
    assert_stopped_at(512 * KIB, plain, "CEDE_STACK=2G");
    assert_stopped_at(MIB, (struct overflow){.stack_size = MIB, .frame_size = KIB}, "CEDE_STACK=256k");
}

/* ---- More parked tasks than a process can have mprotect guards ---- */

enum { PAST_THE_MAPPING_LIMIT = 40000 };

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    int lines = 0;
    for (int c; (c = getc_unlocked(maps)) != EOF;) lines += c == '\n';
    (void)fclose(maps);
    return lines;
}

static int mappings_allowed(void)
{
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    assert_non_null(file);
    char text[16];
    assert_non_null(fgets(text, sizeof text, file));
    (void)fclose(file);
    return (int)strtol(text, NULL, 10);
}

TEST(without_guard_advice_parked_tasks_take_a_bounded_number_of_mappings, .procs = 2)
{
    refuse_guard_advice(EINVAL);
    cede_wg_add(&gate, 1);
    park_tasks(PAST_THE_MAPPING_LIMIT, 64, 0);
    int most = mappings_allowed() / 4 + 3600; /* the rest are not guards */
    assert_in_range(count_mappings(), 1, most);
    open_gate();
    assert_in_range(count_mappings(), 1, most);
}

TEST(without_guard_advice_a_long_parked_task_wakes_guarded, .procs = 1)
{
    refuse_guard_advice(EINVAL);
    assert_stopped_at(512 * KIB, (struct overflow){.frame_size = 16, .parked_meanwhile = PAST_THE_MAPPING_LIMIT}, NULL);
}

static atomic_bool all_have_parked;

/* The kernel reads the path, and finds it empty where there is no guard. */
static void assert_guarded(void)
{
    uintptr_t in_guard = (uintptr_t)__builtin_frame_address(0) - 512 * KIB + GUARD / 2;
    assert_int_equal(syscall(SYS_chdir, in_guard), -1);
    assert_int_equal(errno, EFAULT);
}

static void check_guard_around_gate(void *bytes)
{
    assert_guarded();
    wait_at_gate(bytes);
    assert_guarded();
}

static void check_guard_between_sleeps(void *unused)
{
    (void)unused;
    for (; !all_have_parked; cede_sleep(100 * CEDE_US)) assert_guarded();
}

TEST(without_guard_advice_tasks_that_wake_while_guards_are_taken_have_theirs, .procs = 2)
{
    enum { SLEEPERS = 16, PARKED = 20000 };
    refuse_guard_advice(EINVAL);
    cede_wg_add(&gate, 1);
    for (int i = 0; i < SLEEPERS; i++) start_task(&tasks, check_guard_between_sleeps, NULL);
    for (int i = 0; i < PARKED; i++) start_task(&tasks, check_guard_around_gate, (void *)64);
    EVENTUALLY(at_gate == PARKED);
    all_have_parked = true;
    open_gate();
}

/* ---- Memory ---- */

TEST(a_million_queued_tasks_have_no_stacks, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    test_not_under(ASAN | TSAN, "the speed for a million tasks, whose stacks a sanitizer wipes");
    enum { QUEUED = 1000000, MOST_BYTES_EACH = 512 };
    int64_t kib_before = status_field("VmSize");
    atomic_int ran = 0;
    for (int i = 0; i < QUEUED; i++) start_task(&tasks, count_one, &ran);
    assert_int_equal(ran, 0);
    assert_in_range((status_field("VmSize") - kib_before) * 1024 / QUEUED, 0, MOST_BYTES_EACH);
    join_tasks(&tasks);
    assert_int_equal(ran, QUEUED);
}

TEST(pages_are_given_back_after_a_peak, .procs = 2)
{
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    int64_t kib_before = status_field("VmRSS");
    cede_wg_add(&gate, 1);
    park_tasks(128, 256 * KIB, 0);
    park_tasks(2, 16 * MIB, 32 * MIB);
    assert_true(status_field("VmRSS") - kib_before > 60 * 1024);
    open_gate();
    EVENTUALLY(status_field("VmRSS") - kib_before < 4 * 1024);

    cede_wg_add(&gate, 1);
    park_tasks(128, 4 * KIB, 0);
    open_gate();
}

static void assert_refuses_huge_pages(const void *address)
{
    test_needs_native("madvise(MADV_NOHUGEPAGE)");
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) test_skip("transparent huge pages");
    FILE *mappings = fopen("/proc/self/smaps", "re");
    assert_non_null(mappings);
    char line[1024];
    bool is_own = false;
    while (fgets(line, sizeof line, mappings) && !(is_own && strstr(line, "VmFlags:"))) {
        char *after;
        uintptr_t start = strtoumax(line, &after, 16), here = (uintptr_t)address;
        if (*after == '-') is_own = start <= here && here < strtoumax(after + 1, NULL, 16);
    }
    assert_true(is_own);
    assert_contains(line, " nh");
    (void)fclose(mappings);
}

TEST(stacks_and_static_tables_refuse_huge_pages, .procs = 1, .in_task = true)
{
    assert_refuses_huge_pages(__builtin_frame_address(0));
    assert_refuses_huge_pages(&cede_internal_attention);
}

TEST(tasks_that_wait_for_stacks_hold_up_no_other_and_one_line_says_why)
{
    enum { WANTED = 6 };
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    limit_address_space_growth((int64_t)(2 * GIB + GIB / 2));
    cede_wg_add(&gate, 1);
    for (int i = 0; i < WANTED; i++) start_with_stack(wait_at_gate, (void *)64, GIB);
    EVENTUALLY(at_gate > 0);
    expect_one_report("stack");
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    assert_in_range(at_gate, 1, 2);
    open_gate();
    assert_int_equal(at_gate, WANTED);
    expect_one_report("stack");
}

TEST(pooled_stacks_of_one_size_make_room_for_another, .procs = 1)
{
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    limit_address_space_growth((int64_t)(GIB + GIB / 4));
    for (size_t size = GIB; size >= GIB / 4; size /= 2) {
        start_with_stack(return_at_once, NULL, size);
        join_tasks(&tasks);
    }
}
