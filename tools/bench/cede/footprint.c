/* The memory and CPU time that waiting tasks cost. */
#include <err.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "workloads.h"

enum { SLEEPS_EACH = 5 };

struct usage {
    int64_t cpu;
    long switches;
};

/* What the process has used since `before`; all of it, if that is zero. */
static struct usage usage_since(struct usage before)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    int64_t seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    int64_t cpu = seconds * CEDE_SEC + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * CEDE_US;
    return (struct usage){cpu - before.cpu, used.ru_nvcsw + used.ru_nivcsw - before.switches};
}

/* In KiB. */
struct memory {
    long resident;
    long page_tables;
};

static struct memory memory_now(void)
{
    return (struct memory){measure_status("VmRSS"), measure_status("VmPTE")};
}

static void report_memory_each(struct memory before, struct memory after, long tasks)
{
    long page_tables = after.page_tables - before.page_tables;
    long all = after.resident - before.resident + page_tables;
    report("bytes=%ld pte_bytes=%ld", all * 1024 / tasks, page_tables * 1024 / tasks);
}

/* Replaces each duration with how late its sleep ended. */
static void sleep_in_turn(void *arg)
{
    int64_t *durations = arg;
    for (int i = 0; i < SLEEPS_EACH; i++) {
        int64_t before = measure_now();
        cede_sleep(durations[i]);
        durations[i] = measure_now() - before - durations[i];
    }
}

/* timers [TASKS]: the CPU figure includes starting the tasks. */
static void timers(void)
{
    long tasks = argument(1, 100000);
    long sleeps = tasks * SLEEPS_EACH;
    int64_t *durations = must_allocate((size_t)sleeps, sizeof *durations);
    uint64_t random = 1;
    for (long i = 0; i < sleeps; i++) {
        random = xorshift(random);
        durations[i] = (int64_t)(1 + random % 100) * CEDE_MS;
    }
    cede_wg group = {0};
    long peak_before = peak_memory();
    struct usage before = usage_since((struct usage){0});
    int64_t start = measure_now();
    for (long i = 0; i < sleeps; i += SLEEPS_EACH) MUST(cede_wg_go(&group, sleep_in_turn, &durations[i]));
    MUST(cede_wg_wait(&group, CEDE_FOREVER));
    int64_t wall = measure_now() - start;
    report("cpu_ns=%" PRId64 " wall_ms=%" PRId64, usage_since(before).cpu / sleeps, wall / MS);
    report_peak_each(peak_before, tasks);
    report_durations(durations, (size_t)sleeps);
    free(durations);
}

static cede_wg not_started;

static void wait_at_gate(void *gate)
{
    cede_wg_done(&not_started);
    MUST(cede_chan_recv(gate, NULL, CEDE_FOREVER));
}

static void park_tasks(bool packable, int64_t settling)
{
    long tasks = argument(1, 100000);
    cede_chan *gate = must_make_channel(0, 0);
    cede_wg_add(&not_started, (int)tasks);
    struct memory before = memory_now();
    int64_t start = measure_now();
    for (long i = 0; i < tasks; i++) MUST(cede_go_with(wait_at_gate, gate, &(cede_opts){.packable = packable}));
    MUST(cede_wg_wait(&not_started, CEDE_FOREVER));
    report_time_each(start, tasks);
    cede_sleep(settling);
    report_memory_each(before, memory_now(), tasks);
    report("threads=%ld", measure_status("Threads"));
}

/* parked [TASKS] */
static void parked(void)
{
    park_tasks(false, 20 * CEDE_MS);
}

/* parked-packable [TASKS]: a stack is packed within a second. */
static void parked_packable(void)
{
    park_tasks(true, 1500 * CEDE_MS);
}

static atomic_long have_run;

static void count_run(void *unused)
{
    (void)unused;
    atomic_fetch_add(&have_run, 1);
}

/* queued [TASKS]: tasks that have not run, because their starter keeps the only P. */
static void queued(void)
{
    long tasks = argument(1, 1000000);
    MUST(cede_maxprocs(1));
    cede_preempt_off();
    struct memory before = memory_now();
    for (long i = 0; i < tasks; i++) MUST(cede_go(count_run, NULL));
    struct memory after = memory_now();
    long waiting = tasks - have_run; /* some run if the starter's thread sleeps in the kernel */
    cede_preempt_on();
    if (waiting == 0) errx(1, "queued: every task ran before it could be measured");
    report("n=%ld", waiting);
    report_memory_each(before, after, waiting);
}

static void idle(void)
{
    cede_sleep(100 * CEDE_MS);
    struct usage before = usage_since((struct usage){0});
    cede_sleep(2 * CEDE_SEC);
    struct usage used = usage_since(before);
    report("cpu_us=%" PRId64 " switches=%ld threads=%ld", used.cpu / US, used.switches, measure_status("Threads"));
}

const struct workload footprint_workloads[] = {
    {"timers", timers}, {"parked", parked}, {"parked-packable", parked_packable},
    {"queued", queued}, {"idle", idle},     {NULL, NULL},
};
