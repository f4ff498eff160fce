#include "tests/cancellation/trial.h"

#include <err.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>

#include "tests/tenants.h"

enum { CANCELLATIONS = 10000, WARM_UP = 500 };

/* Pools and caches may grow by this much. The smallest block, or one page, lost by each call is over twice as much. */
enum { HEAP_SLACK = 128 << 10, RESIDENT_SLACK_KIB = 16 << 10, THREAD_SLACK = 16 };

FILE *trial_stream;

static struct trial trial;
static cede_wg arrivals;
static atomic_int canceled;

/* Blocks in a thread's cache count as in use, and would pass for a leak. glibc reads this only as a program starts. */
__attribute__((constructor)) static void restart_without_thread_caches(int argc, char **argv)
{
    (void)argc;
    static const char setting[] = "glibc.malloc.tcache_count=0";
    const char *tunables = getenv("GLIBC_TUNABLES");
    if (tunables && strcmp(tunables, setting) == 0) return;
    setenv("GLIBC_TUNABLES", setting, true);
    execv("/proc/self/exe", argv);
    err(1, "execv");
}

void trial_arrive(void)
{
    cede_wg_done(&arrivals);
}

static int call_and_count(void *unused)
{
    assert_int_equal(trial.call(unused), -ECANCELED);
    assert_true(cede_canceled());
    canceled++;
    return 0;
}

static void cancel_calls(int count)
{
    uint64_t seed = (uint64_t)count;
    for (canceled = 0; canceled < count;) {
        cede_group *group = NEW_GROUP(0);
        if (!trial.await_calls) cede_wg_add(&arrivals, trial.width);
        start_in(group, trial.width, call_and_count, NULL);
        if (trial.await_calls) trial.await_calls(trial.width);
        assert_int_equal(cede_wg_wait(&arrivals, patient_deadline()), 0);
        cede_sleep(1 + (int64_t)random_below(&seed, 50 * CEDE_US)); /* so that a loop is caught at varying places */
        cede_group_cancel(group);
        assert_int_equal(cede_group_wait(group, patient_deadline()), 0);
        cede_group_free(group);
    }
}

static int64_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2(); /* takes every arena's lock, so it hangs if one was left locked */
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

static void use_malloc_and_stdio(void *unused)
{
    (void)unused;
    for (int width = 1; width <= 1 << 18; width *= 2) {
        char *text;
        assert_int_equal(asprintf(&text, "%*d", width, 7), width);
        assert_int_equal(strtol(text, NULL, 10), 7);
        assert_int_equal(fprintf(trial_stream, "%s\n", text), width + 1);
        free(text);
    }
    assert_int_equal(fflush(NULL), 0);
}

void trial_run(struct trial given)
{
    trial = given;
    trial_stream = fopen("/dev/null", "we");
    assert_non_null(trial_stream);
    int fds = open_fd_count();
    uint64_t tasks = read_stats().tasks;
    int64_t threads = status_field("Threads");
    cancel_calls(WARM_UP);
    int64_t heap = heap_in_use(), resident = status_field("VmRSS");

    cancel_calls(CANCELLATIONS);

    EVENTUALLY(read_stats().tasks <= tasks);
    EVENTUALLY(open_fd_count() == fds);
    /* Idle threads are kept for reuse: one for each call that was under way at once. */
    EVENTUALLY(status_field("Threads") <= threads + trial.width + THREAD_SLACK);
    int64_t heap_growth = heap_in_use() - heap, resident_growth = status_field("VmRSS") - resident;
    if (heap_growth > HEAP_SLACK) fail_msg("the heap grew by %" PRId64 " bytes", heap_growth);
    if (resident_growth > RESIDENT_SLACK_KIB) fail_msg("resident memory grew by %" PRId64 " KiB", resident_growth);
    FOR_EACH_CROWD(crowd)
    {
        for (int i = 0; i < 8; i++) crowd_start(&crowd, use_malloc_and_stdio, NULL);
        crowd_join(&crowd);
    }
    assert_int_equal(fclose(trial_stream), 0);
}
