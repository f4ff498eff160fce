/* Places where a task cannot be switched in place, or cannot be stopped at all. It comes to no harm there, and
 * starves nobody. */
#include <alloca.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/storm.h"

static atomic_int arrived;
static atomic_bool released;

/* Makes no call, and needs next to no stack. */
static __attribute__((noinline)) void stay(void)
{
    arrived++;
    while (!released) continue;
}

/* Starts more tasks than there are Ps, and waits until all stay where `go_and_stay` takes them. */
static void fill_the_ps(cede_wg *running, cede_fn *go_and_stay, void *arg)
{
    int count = cede_maxprocs(0) + 1;
    arrived = 0;
    released = false;
    for (int i = 0; i < count; i++) start_task(running, go_and_stay, arg);
    EVENTUALLY(arrived == count);
}

static void release(cede_wg *running)
{
    released = true;
    assert_int_equal(cede_wg_wait(running, patient_deadline()), 0);
}

/* ---- Where a movable task keeps its thread ---- */

static void expect_thread_to_be_kept(cede_fn *go_and_stay)
{
    cede_wg running = {0};
    test_movable = true;
    fill_the_ps(&running, go_and_stay, NULL);
    uint64_t switched = read_stats().switched;
    await_trampoline_entries(20);
    assert_int_equal(read_stats().switched, switched);
    release(&running);
}

static int stay_and_compare(const void *left, const void *right)
{
    stay();
    return *(const char *)left - *(const char *)right;
}

static void stay_under_qsort(void *unused)
{
    (void)unused;
    char letters[] = "ba";
    qsort(letters, 2, 1, stay_and_compare);
    assert_string_equal(letters, "ab");
}

TEST(a_movable_task_keeps_its_thread_under_a_library_frame, .env = SHORT_SLICE)
{
    expect_thread_to_be_kept(stay_under_qsort);
}

static void stay_with_errno_on_the_stack(void *unused)
{
    (void)unused;
    int *volatile address = &errno;
    stay();
    assert_ptr_equal(address, &errno);
}

TEST(a_movable_task_keeps_its_thread_with_errno_s_address_on_its_stack, .env = SHORT_SLICE)
{
    expect_thread_to_be_kept(stay_with_errno_on_the_stack);
}

static void stay_with_errno_in_a_register(void *unused)
{
    (void)unused;
    volatile int *address = &errno;
    arrived++;
    while (!released) *address ^= 1;
}

TEST(a_movable_task_keeps_its_thread_with_errno_s_address_in_a_register, .env = SHORT_SLICE)
{
    expect_thread_to_be_kept(stay_with_errno_in_a_register);
}

static void stay_in_handler(int number)
{
    (void)number;
    stay();
}

static void stay_in_own_handler(void *unused)
{
    (void)unused;
    assert_int_equal(raise(SIGUSR1), 0);
    assert_false(signal_is_blocked(SIGUSR1));
}

TEST(a_movable_task_keeps_its_thread_in_a_signal_handler, .env = SHORT_SLICE)
{
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_in_handler}, NULL), 0);
    expect_thread_to_be_kept(stay_in_own_handler);
}

/* ---- Where the signal cannot stop a task ---- */

static uint64_t slices_ended(void)
{
    cede_stats stats = read_stats();
    return stats.preemptions - stats.borrowed;
}

/* The other task first gets a P for being new, so this goes on until every task has come to the end of a slice. */
static void expect_others_to_run_beside(cede_fn *go_and_stay, void *arg)
{
    cede_wg running = {0};
    fill_the_ps(&running, go_and_stay, arg);
    struct spinners *other = spinners_start(1);
    uint64_t enough = slices_ended() + 4 * ((uint64_t)cede_maxprocs(0) + 1);
    EVENTUALLY(slices_ended() >= enough);
    spinners_await_progress(other);
    release(&running);
    spinners_stop(other);
}

static void stay_with_sigurg_blocked(void *unused)
{
    (void)unused;
    block_signal(SIGURG);
    stay();
}

TEST(the_backstop_takes_the_p_of_a_task_that_blocks_sigurg, .also_movable = true, .env = SHORT_SLICE)
{
    expect_others_to_run_beside(stay_with_sigurg_blocked, NULL);
    assert_true(read_stats().backstops > 0);
}

TEST(a_task_on_the_alternate_signal_stack_starves_nobody, .also_movable = true, .env = SHORT_SLICE)
{
    struct sigaction action = {.sa_handler = stay_in_handler, .sa_flags = SA_ONSTACK};
    assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
    expect_others_to_run_beside(stay_in_own_handler, NULL);
    assert_true(read_stats().declined > 0);
}

/* The coroutine's stack is far too small for a saved context, and what lies below it must stay as it was. */
static void stay_in_coroutine(void *unused)
{
    (void)unused;
    enum { BELOW = 64 * 1024, STACK = 512, FILL = 0xa5 };
    unsigned char *memory = malloc(BELOW + STACK);
    assert_non_null(memory);
    memset(memory, FILL, BELOW);

    ucontext_t task, coroutine;
    assert_int_equal(getcontext(&coroutine), 0);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + BELOW, .ss_size = STACK};
    coroutine.uc_link = &task;
    makecontext(&coroutine, stay, 0);
    assert_int_equal(swapcontext(&task, &coroutine), 0);

    for (size_t i = 0; i < BELOW; i++) assert_int_equal(memory[i], FILL);
    free(memory);
}

TEST(a_task_on_a_makecontext_stack_starves_nobody, .also_movable = true, .env = SHORT_SLICE)
{
    expect_others_to_run_beside(stay_in_coroutine, NULL);
    assert_true(read_stats().declined > 0);
}

/* Finds the guard without touching it: a system call that is given an address there fails. */
static uintptr_t stack_bottom(void)
{
    uintptr_t page = (uintptr_t)getpagesize(), bottom = (uintptr_t)__builtin_frame_address(0) & -page;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    while (write(ends[1], (const void *)(bottom - 1), 1) == 1) bottom -= page;
    close(ends[0]);
    close(ends[1]);
    return bottom;
}

/* Returns whether the filler stayed as it was. */
static __attribute__((noinline)) bool stay_below_filler(size_t size)
{
    volatile unsigned char *filler = alloca(size);
    for (size_t i = 0; i < size; i++) filler[i] = (unsigned char)i;
    stay();
    for (size_t i = 0; i < size; i++)
        if (filler[i] != (unsigned char)i) return false;
    return true;
}

static void stay_with_little_room(void *room)
{
    assert_true(stay_below_filler((uintptr_t)__builtin_frame_address(0) - stack_bottom() - *(const size_t *)room));
}

/* Somewhere in this range the handler stops declining, and the trampoline has the least room that it ever gets. */
TEST(a_task_with_a_nearly_full_stack_starves_nobody, .procs = 1, .also_movable = true,
     .env = SHORT_SLICE " CEDE_STACK=256K")
{
    for (size_t room = 512; room < 96 * 1024; room += room / 4)
        expect_others_to_run_beside(stay_with_little_room, &room);
    assert_true(read_stats().declined > 0);
}
