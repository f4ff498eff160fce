/* cede in a process that it does not own. The programs and plugins are in embedding/. */
#include <dirent.h>
#include <malloc.h>
#include <stdatomic.h>

#include "tests/storm.h"

/* `module` and its `action` are for the host, and null for the other programs. */
static void expect_quiet_success(const char *program, const char *action, const char *module)
{
    const char *argv[] = {test_built(program), action, module ? test_built(module) : NULL, NULL};
    struct child child = child_exec(argv, (struct child_options){.env = SHORT_SLICE});
    assert_exited(&child, 0);
    assert_string_equal(child.err, "");
}

static void run_program(const char *program)
{
    expect_quiet_success(program, NULL, NULL);
}

static void run_host(const char *action, const char *module)
{
    expect_quiet_success("tests/host", action, module);
}

TEST(a_plugin_that_holds_cede_survives_dlclose_while_its_tasks_run)
{
    run_host("close", "tests/ticking.so");
}

TEST(the_shared_library_works_through_dlopen_and_survives_dlclose, .procs = 1)
{
    run_host("use", "libcede.so");
}

TEST(the_first_use_may_be_in_a_program_s_constructor)
{
    run_program("tests/constructor-static");
    run_program("tests/constructor-shared");
}

TEST(the_first_use_may_be_in_a_plugin_s_constructor)
{
    run_host("check", "tests/constructor-static.so");
    run_host("check", "tests/constructor-shared.so");
}

TEST(pthread_exit_works_in_a_c_program, .procs = 2)
{
    run_program("tests/unwind-c-static");
    run_program("tests/unwind-c-shared");
}

TEST(exceptions_and_pthread_exit_work_in_a_cxx_program, .procs = 2)
{
    run_program("tests/unwind-cxx-static");
    run_program("tests/unwind-cxx-shared");
}

TEST(exceptions_and_pthread_exit_work_in_a_c_program_s_cxx_plugin, .procs = 2)
{
    run_host("check", "tests/unwind-cxx-static.so");
    run_host("check", "tests/unwind-cxx-shared.so");
}

TEST(the_tasks_of_a_cxx_plugin_that_is_loaded_late_keep_their_own_exceptions)
{
    expect_quiet_success("tests/late-host-static", "check", "tests/catching.so");
    expect_quiet_success("tests/late-host-shared", "check", "tests/catching.so");
}

/* ---- Plain threads ---- */

enum { THREADS_AT_ONCE = 16 };

static atomic_int tasks_run;

static void run_on_threads(cede_fn *fn, void *arg)
{
    struct crowd crowd = {.kind = CROWD_OF_THREADS};
    for (int i = 0; i < THREADS_AT_ONCE; i++) crowd_start(&crowd, fn, arg);
    crowd_join(&crowd);
}

static void run_task_with_the_others(void *barrier)
{
    pthread_barrier_wait(barrier);
    assert_int_equal(cede_run(count_one, &tasks_run), 0);
}

static void race_to_first_use(void *unused)
{
    (void)unused;
    pthread_barrier_t barrier;
    assert_int_equal(pthread_barrier_init(&barrier, NULL, THREADS_AT_ONCE), 0);
    run_on_threads(run_task_with_the_others, &barrier);
    assert_int_equal(tasks_run, THREADS_AT_ONCE);
    /* A second start would leave threads that the runtime does not count. */
    EVENTUALLY(status_field("Threads") == (int64_t)read_stats().threads);
}

TEST(the_first_use_may_come_from_many_threads_at_once)
{
    for (int i = 0; i < 30; i++) {
        struct child child = child_call(race_to_first_use, NULL, (struct child_options){0});
        assert_exited(&child, 0);
        child_free(&child);
    }
}

static void send_nothing_to(void *chan)
{
    assert_int_equal(cede_chan_send(chan, NULL, CEDE_FOREVER), 0);
}

static void use_cede_briefly(void *mutex)
{
    cede_chan *chan = cede_chan_new(0, 0);
    assert_int_equal(cede_chan_recv(chan, NULL, cede_after(CEDE_US)), -ETIMEDOUT);
    assert_int_equal(cede_go(send_nothing_to, chan), 0);
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_FOREVER), 0);
    cede_chan_free(chan);
    cede_mutex_lock(mutex);
    assert_int_equal(cede_run(count_one, &tasks_run), 0);
    cede_mutex_unlock(mutex);
}

struct holdings {
    int64_t fds, heap, resident, mapped;
};

static struct holdings holdings_after_threads(int count)
{
    static cede_mutex mutex;
    for (int i = 0; i < count; i += THREADS_AT_ONCE) run_on_threads(use_cede_briefly, &mutex);
    EVENTUALLY(read_stats().tasks == 0);
    struct holdings now = {.heap = (int64_t)mallinfo2().uordblks,
                           .resident = status_field("RssAnon") * 1024,
                           .mapped = status_field("VmSize") * 1024};
    DIR *fds = opendir("/proc/self/fd");
    assert_non_null(fds);
    while (readdir(fds)) now.fds++;
    closedir(fds);
    return now;
}

static void expect_growth_below(int64_t limit, int64_t before, int64_t after)
{
    assert_in_range(after, 0, before + limit - 1);
}

/* Each limit leaves room for pools and a few more Ms, and is under what the least leak in every thread would come to.
 */
TEST(ten_thousand_short_lived_threads_leak_nothing, .procs = 2, .seconds = 120)
{
    enum { THREADS = 10000, HALF_A_CHUNK = 16, A_TASK_RECORD = 96, THREE_QUARTERS_OF_A_PAGE = 3072 };
    test_needs_native(OWN_MEMORY_ACCOUNT);
    assert_int_equal(mallopt(M_ARENA_MAX, 1), 1); /* each arena maps 64M */
    struct holdings before = holdings_after_threads(THREADS / 10), after = holdings_after_threads(THREADS);
    expect_growth_below(THREADS_AT_ONCE, before.fds, after.fds);
    expect_growth_below(THREADS * HALF_A_CHUNK, before.heap, after.heap);
    expect_growth_below(THREADS * A_TASK_RECORD, before.resident, after.resident);
    expect_growth_below(THREADS * THREE_QUARTERS_OF_A_PAGE, before.mapped, after.mapped);
}
