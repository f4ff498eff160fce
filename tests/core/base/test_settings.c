/* The CEDE_* variables, seen as a user sees them: through what a process does and prints. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support.h"

static void print_procs(void *unused)
{
    errno = EDOM;
    int procs = cede_maxprocs(0);
    assert_int_equal(cede_run(return_at_once, unused), 0);
    assert_int_equal(errno, EDOM);
    assert_int_equal(read_stats().procs, procs);
    printf("%d", procs);
}

static struct child run_with(cede_fn *probe, const char *env)
{
    struct child child = child_call(probe, NULL, (struct child_options){.env = env});
    assert_exited(&child, 0);
    return child;
}

static long procs_with(const char *env)
{
    return strtol(run_with(print_procs, env).out, NULL, 10);
}

static struct child run_with_value(const char *variable, const char *value)
{
    char env[256];
    (void)snprintf(env, sizeof env, "%s=%s", variable, value);
    puts(env);
    return run_with(print_procs, env);
}

/* `values` ends with a null. */
static void assert_accepted(const char *variable, const char *const *values)
{
    for (; *values; values++) assert_string_equal(run_with_value(variable, *values).err, "");
}

static void assert_refused(const char *variable, const char *cause, const char *const *values)
{
    for (; *values; values++) {
        const char *line = run_with_value(variable, *values).err;
        assert_int_equal(strncmp(line, "cede: ", strlen("cede: ")), 0);
        assert_int_equal(count_occurrences(line, "\n"), 1);
        assert_contains(line, variable);
        assert_contains(line, *values);
        assert_contains(line, cause);
        assert_contains(line, "expected");
    }
}

#define VALUES(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(maxprocs_sets_the_number_of_ps, .procs = -1)
{
    assert_int_equal(procs_with("CEDE_MAXPROCS=1"), 1);
    assert_int_equal(procs_with("CEDE_MAXPROCS= +07\t"), 7);
    assert_int_equal(procs_with("CEDE_MAXPROCS=1024"), CEDE_MAX_PROCS);
}

TEST(the_default_ps_follow_the_affinity_and_the_cgroup, .procs = -1)
{
    long without_container = procs_with("CEDE_DEBUG=containermaxprocs=0");
    long by_default = procs_with("");
    assert_int_equal(procs_with("CEDE_MAXPROCS=many"), by_default);

    cpu_set_t cpus;
    assert_int_equal(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    assert_int_equal(cede_numcpu(), CPU_COUNT(&cpus));
    assert_int_equal(without_container, CPU_COUNT(&cpus));
    double limit = read_stats().cpu_limit;
    long expected = CPU_COUNT(&cpus);
    while (limit > 0 && expected > 2 && (double)expected - 1 >= limit) expected--;
    assert_int_equal(by_default, expected);
}

TEST(one_allowed_cpu_gives_one_p, .procs = -1)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    assert_int_equal(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    assert_int_equal(cede_numcpu(), 1);
    assert_int_equal(cede_maxprocs(0), 1);
}

TEST(empty_values_are_no_values, .procs = -1)
{
    static const char *const variables[] = {"CEDE_MAXPROCS", "CEDE_SLICE", "CEDE_STACK", "CEDE_MAXTHREADS",
                                            "CEDE_DEBUG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) assert_accepted(variables[i], VALUES("", " \t\n"));
}

TEST(a_bad_count_gets_one_line_with_the_cause, .procs = -1)
{
    assert_refused("CEDE_MAXPROCS", "too small", VALUES("0"));
    assert_refused("CEDE_MAXPROCS", "negative", VALUES("-1"));
    assert_refused("CEDE_MAXPROCS", "too large", VALUES("1025", "4294967297", "18446744073709551617"));
    assert_refused("CEDE_MAXPROCS", "not a whole number", VALUES("1.5", "2x", "1 2", "0x2"));
    assert_refused("CEDE_MAXPROCS", "not a number", VALUES("two", "+", "%n%s"));
    assert_accepted("CEDE_MAXTHREADS", VALUES("1", "1000000"));
    assert_refused("CEDE_MAXTHREADS", "from 1 to 1000000", VALUES("0", "1000001", "10,000", "10.000"));
}

/* Values on both sides of a bound show what each unit is worth. */
TEST(a_slice_takes_the_usual_units, .procs = -1)
{
    assert_accepted("CEDE_SLICE", VALUES("10ms", " 10 MS ", "0.5ms", "50000ns", "50us", "50\xc2\xb5s", "50\xce\xbcs",
                                         ".05ms", "0.00005s", "3600 sec", "60min", "1h"));
    assert_refused("CEDE_SLICE", "too small",
                   VALUES("0ms", "49999ns", "49us", "49\xc2\xb5s", "49\xce\xbcs", "0.0499ms", "0.000049s"));
    assert_refused("CEDE_SLICE", "too large",
                   VALUES("3601s", "61min", "1.001h", "18446744073719551616ns", "99999999999999999999999999999999h"));
    assert_refused("CEDE_SLICE", "no unit", VALUES("10", "0.5"));
    assert_refused("CEDE_SLICE", "unknown unit", VALUES("10m", "10mss", "0,5ms", "1e3us", "1.2.3ms"));
    assert_refused("CEDE_SLICE", "not a number", VALUES("ms", ".ms", "inf"));
}

TEST(a_stack_size_takes_the_usual_units, .procs = -1)
{
    assert_accepted("CEDE_STACK",
                    VALUES("1", "256k", "8MB", "8 MiB", "1.5m", "1073741824", "1048576 KiB", "1024M", "1G"));
    assert_refused("CEDE_STACK", "too large", VALUES("1073741825b", "1048577kb", "1025MiB", "1.01G", "17179869185G"));
    assert_refused("CEDE_STACK", "too small", VALUES("0"));
    assert_refused("CEDE_STACK", "unknown unit", VALUES("1T", "8 M B"));
}

TEST(a_bad_debug_item_is_named, .procs = -1)
{
    assert_accepted("CEDE_DEBUG",
                    VALUES("asyncpreemptoff=0", "asyncpreemptoff=", ",containermaxprocs=1,,UpdateMaxProcs = 0,"));
    assert_refused("CEDE_DEBUG", "unknown key", VALUES("asyncpreempt=1", "asyncpreemptoffs=1", "1", "=1"));
    assert_refused("CEDE_DEBUG", "asyncpreemptoff=0 or asyncpreemptoff=1",
                   VALUES("asyncpreemptoff", "asyncpreemptoff=2", "asyncpreemptoff=1 updatemaxprocs=0"));
}

TEST(a_long_or_unprintable_value_still_gets_one_whole_line, .procs = -1)
{
    static char env[10000] = "CEDE_SLICE=1\n\033";
    memset(env + strlen(env), 'x', sizeof env / 2);
    const char *line = run_with(print_procs, env).err;
    assert_int_equal(count_occurrences(line, "\n"), 1);
    assert_contains(line, "\"1??xxx");
    assert_contains(line, "using the default\n");
}

static void compute_beside_a_new_task(void *unused)
{
    (void)unused;
    static atomic_int ran;
    assert_int_equal(cede_go(count_one, &ran), 0);
    for (int ms = 0; ms < 150 && !ran; ms++) compute_for(CEDE_MS);
    printf("%s", ran ? "preempted" : "left alone");
}

static void print_whether_preempted(void *unused)
{
    assert_int_equal(cede_run(compute_beside_a_new_task, unused), 0);
}

TEST(the_slice_decides_when_a_task_is_preempted, .procs = 1)
{
    assert_string_equal(run_with(print_whether_preempted, "CEDE_SLICE=1 H").out, "left alone");
    assert_string_equal(run_with(print_whether_preempted, "CEDE_SLICE=1ms").out, "preempted");
    assert_string_equal(run_with(print_whether_preempted, "CEDE_SLICE=2h").out, "preempted");
}

TEST(good_debug_items_apply_beside_bad_ones, .procs = 1)
{
    struct child child = run_with(print_whether_preempted, "CEDE_DEBUG=first=1, AsyncPreemptOff = 1 ,last");
    assert_string_equal(child.out, "left alone");
    assert_int_equal(count_occurrences(child.err, "cede: "), 2);
    assert_contains(child.err, "first=1");
    assert_contains(child.err, "last");
    assert_string_equal(run_with(print_whether_preempted, "CEDE_DEBUG=asyncpreemptoff=0").out, "preempted");
}

/* The kernel treats a program as set-id whenever it starts with different real and effective ids. */
TEST(a_set_id_program_ignores_the_variables, .procs = -1, .env = "CEDE_SLICE=soon")
{
    assert_contains(run_built("examples/spin --wait", NULL, 0).err, "CEDE_SLICE");
    if (setregid(getegid() + 1, (gid_t)-1) != 0) test_skip("the right to change its group id");
    struct child child = run_built("examples/spin --wait", NULL, 0);
    assert_exited(&child, 0);
    assert_string_equal(child.err, "");
}
