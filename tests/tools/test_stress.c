/* cede-stress: the runtime passes every scenario, and the tool notices when it does not. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support.h"
#include "tools/stress/contract.h"

#define NO_PREEMPTION "CEDE_DEBUG=asyncpreemptoff=1"

/* Returns the report of a scenario that must pass. The gap is wide, for a loaded machine, and costs no time. */
static const char *pass(const char *scenario, int hogs)
{
    char command[128];
    snprintf(command, sizeof command, "cede-stress %s --json --hogs %d --procs %d --duration %dms --max-gap 5s %s",
             scenario, hogs, cede_maxprocs(0), test_emulator() ? 400 : 100, test_movable ? "--movable" : "");
    struct child child = run_built(command, NULL, 25);
    assert_exited(&child, 0);
    assert_int_equal(count_occurrences(child.out, "\"verdict\": \"ok\""), 1);
    assert_int_equal(number_after(child.out, "\"procs\":"), cede_maxprocs(0));
    assert_true(number_after(child.out, "\"wakeups\":") > 0);
    return child.out;
}

/* `count` is what in the report shows that the hogs were the hazard that they are meant to be. */
#define SCENARIO(name, count)                                                                                          \
    TEST(nobody_starves_in_##name, .also_movable = true)                                                               \
    {                                                                                                                  \
        assert_true(number_after(pass(#name, 4), "\"" count "\":") > 0);                                               \
    }

SCENARIO(loop, "preemptions")
SCENARIO(memset, "preemptions")
SCENARIO(malloc, "preemptions")
SCENARIO(sleep, "handoffs")
SCENARIO(read, "handoffs")
SCENARIO(mutex, "lock_waits")
SCENARIO(pingpong, "trips")
SCENARIO(spawn, "spawns")
SCENARIO(yield, "yields")
SCENARIO(check, "checks")
SCENARIO(lock, "locks")
SCENARIO(nappers, "naps")
SCENARIO(catnaps, "naps")
SCENARIO(herd, "wakes")
SCENARIO(locked, "polls")

TEST(nobody_starves_beside_yielders_or_a_napper, .also_movable = true)
{
    assert_matches(pass("yielders", 9), "\"rounds\": [1-9].*\"yields\": [1-9].*\"naps\": [1-9]");
    assert_matches(pass("shares", 9), "\"rounds\": [1-9].*\"naps\": [1-9]");
}

TEST(a_scenario_with_a_probe_reports_its_wait, .also_movable = true)
{
    assert_true(number_after(pass("backlog", 4), "\"newcomer_p99_ns\": {\"value\":") > 0);
    assert_true(number_after(pass("timers", 1), "\"timer_p50_ns\": {\"value\":") > 0);
    const char *tree = pass("tree", 1);
    assert_true(number_after(tree, "\"newcomer_p99_ns\": {\"value\":") > 0);
    assert_true(number_after(tree, "\"leaves\":") > 0);
    assert_true(number_after(tree, "\"stacks\": {\"value\":") > 22);
}

TEST(nobody_starves_in_the_mix, .also_movable = true)
{
    const char *out = pass("mix", 13);
    const char *kinds[] = {
        "\"rounds\":", "\"fills\":",  "\"mallocs\":", "\"sleeps\":", "\"reads\":", "\"holds\":", "\"trips\":",
        "\"spawns\":", "\"yields\":", "\"checks\":",  "\"naps\":",   "\"locks\":", "\"wakes\":"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) assert_true(number_after(out, kinds[i]) > 0);
}

/* Returns what the mix's hogs count, which shows their kinds. */
static char *kinds_in_mix(int seed)
{
    char command[128];
    snprintf(command, sizeof command, "cede-stress mix --json --hogs 3 --duration 1ms --max-gap 5s --seed %d", seed);
    struct child child = run_built(command, NULL, 10);
    assert_exited(&child, 0);
    char *kinds = strstr(child.out, "\"work\":"), *end = kinds;
    assert_non_null(kinds);
    for (const char *c = kinds; *c != '}'; c++)
        if (*c < '0' || *c > '9') *end++ = *c;
    *end = '\0';
    return kinds;
}

TEST(the_seed_decides_the_mix, .procs = 1)
{
    const char *first = kinds_in_mix(1);
    assert_string_equal(first, kinds_in_mix(1));
    assert_string_not_equal(first, kinds_in_mix(2));
}

/* ---- The judge ---- */

static void assert_valid_json(const char *text)
{
    const char *argv[] = {"python3", "-c", "import json, sys; json.loads(sys.argv[1], parse_constant=sys.exit)", text,
                          NULL};
    struct child python = child_exec(argv, (struct child_options){0});
    assert_exited(&python, 0);
}

TEST(starvation_is_reported_though_the_duration_is_shorter_than_the_gap, .procs = 1)
{
    struct child child = run_built("cede-stress loop --hogs 3 --duration 50ms --json", NO_PREEMPTION, 20);
    assert_exited(&child, 1);
    assert_valid_json(child.out);
    assert_contains(child.out, "\"passed\": false");
    assert_contains(child.out, "\"sleeper\": {\"starved\": true");
    assert_true(number_after(child.out, "\"worst_ns\":") > number_after(child.out, "\"allowed_gap_ns\":"));
    assert_true(number_after(child.out, "\"count\": 3, \"starved\":") >= 2);
    assert_int_equal(number_after(child.out, "\"preemptions\":"), 0);
}

/* The sleeper preempts and is served, but the first hog's time slice outlasts the test. */
TEST(starved_hogs_are_reported_though_the_sleeper_is_served, .procs = 1)
{
    struct child child = run_built("cede-stress loop --hogs 4 --duration 500ms --max-gap 1s", "CEDE_SLICE=1h", 20);
    assert_exited(&child, 1);
    assert_contains(child.out, "of 4 hogs stood still");
    assert_int_equal(count_occurrences(child.out, "STARVED"), 1);
}

/* The duration is over before any hog has begun, which must hide nothing. */
TEST(a_scenario_that_starves_does_not_stop_the_next, .procs = 1)
{
    struct child child = run_built("cede-stress loop yield -n 2 -d 1us -g 1s", NO_PREEMPTION, 20);
    assert_exited(&child, 1);
    assert_contains(child.out, "STARVED loop: the sleeper");
    assert_contains(child.out, "1 of 2 scenarios passed.");
}

static double default_gap(const char *arguments, const char *env)
{
    char command[128];
    snprintf(command, sizeof command, "cede-stress yield --json --duration 1ms %s", arguments);
    return number_after(run_built(command, env, 10).out, "\"allowed_gap_ns\":");
}

static int64_t in_whole_ticks(int64_t ns)
{
    struct timespec tick;
    assert_int_equal(clock_getres(CLOCK_MONOTONIC_COARSE, &tick), 0);
    return roundup(ns, tick.tv_nsec);
}

/* The sleeper is one more task. */
TEST(the_default_gap_is_five_rounds_and_50_ms, .procs = 1)
{
    int64_t slice = in_whole_ticks(10 * CEDE_MS), long_slice = in_whole_ticks(100 * CEDE_MS);
    assert_int_equal(default_gap("", NULL), 5 * (8 + 1) * slice + 50 * CEDE_MS);
    assert_int_equal(default_gap("--hogs 300", NULL), 5 * (300 + 1) * slice + 50 * CEDE_MS);
    assert_int_equal(default_gap("--hogs 2", "CEDE_SLICE=0.1 S"), 5 * (2 + 1) * long_slice + 50 * CEDE_MS);
}

/* The herd's sleep is up to 200 ms, and only --max-gap counts it. */
TEST(the_sleep_of_a_hog_is_not_a_wait, .procs = 1)
{
    const char *out = run_built("cede-stress herd --hogs 1 --duration 500ms --json", "CEDE_SLICE=1s", 20).out;
    double gap = number_after(out, "\"longest_gap_ns\":");
    assert_true(gap > 0);
    assert_int_equal(number_after(out, "\"longest_wait_ns\":"), MAX(gap - 200 * CEDE_MS, 0));
    out = pass("herd", 1);
    assert_int_equal(number_after(out, "\"longest_wait_ns\":"), number_after(out, "\"longest_gap_ns\":"));
}

/* With no preemption the sleeper waits for each 30 ms of the herd's, which is far inside the gap of this slice.
 * On a busy machine the herd overloads the P, and a run then lasts for many slices. */
TEST(a_late_sleeper_breaks_the_contract_unless_the_gap_is_given, .procs = 1)
{
    const char *env = NO_PREEMPTION " CEDE_SLICE=200ms";
    struct child child = run_built("cede-stress herd --hogs 6 --duration 300ms", env, 20);
    assert_exited(&child, 1);
    assert_matches(child.out, "^herd +unfair ");
    assert_contains(child.out, "UNFAIR herd: the sleeper's p99 lateness was");
    assert_lacks(child.out, "STARVED");

    child = run_built("cede-stress herd --hogs 6 --duration 300ms --max-gap 20s --json", env, 20);
    assert_exited(&child, 0);
    assert_valid_json(child.out);
    assert_true(number_after(child.out, "\"sleeper_p99_ns\": {\"value\":") > LIGHT_P99_MAX);
}

TEST(a_newcomer_that_never_runs_is_reported, .procs = 1)
{
    struct child child = run_built("cede-stress backlog --hogs 1 --duration 1ms", NO_PREEMPTION, 20);
    assert_exited(&child, 1);
    assert_contains(child.out, "STARVED backlog: a task from a plain thread");
    assert_contains(child.out, "UNFAIR backlog: a new task's p99 wait");
}

TEST(the_cpu_time_of_a_napper_is_compared_with_that_of_the_loops, .procs = 1)
{
    const char *out = pass("shares", 9);
    assert_matches(out, "\"napper_cpu_ns\": \\{\"value\": [1-9][0-9]{5,9}, \"limit\": [1-9][0-9]{6,9},");
    assert_lacks(pass("loop", 2), "napper_cpu_ns");
}

TEST(a_share_may_be_a_fifth_more_than_that_of_a_loop_or_that_of_a_light_task, .procs = -1)
{
    struct load load = {.tasks = 9, .cpus = 2, .slice = 10 * CEDE_MS, .tick = 4 * CEDE_MS};
    assert_int_equal(contract_share(&load, 988 * CEDE_MS, 5 * CEDE_SEC), 1200 * CEDE_MS);
    assert_int_equal(contract_share(&load, 988 * CEDE_MS, 100 * CEDE_SEC), 5 * CEDE_SEC);
    assert_int_equal(contract_wait(&load), (5 * 9 * 12 / 2 + 50) * CEDE_MS);
    assert_int_equal(contract_time_to_compute(&load, 10 * CEDE_MS), 45 * CEDE_MS);
}

static void stress_with_few_descriptors(void *unused)
{
    (void)unused;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){24, 24}), 0);
    child_become((const char *[]){test_built("cede-stress"), "read", "--hogs=32", "--json", NULL});
}

TEST(a_scenario_that_dies_is_reported_as_failed, .procs = 1)
{
    struct child child = child_call(stress_with_few_descriptors, NULL, (struct child_options){0});
    assert_exited(&child, 1);
    assert_valid_json(child.out);
    assert_contains(child.out, "\"verdict\": \"failed\", \"failure\": \"exited with status 1\"");
    assert_contains(child.err, "timerfd_create");
}

/* The judge's child, once that has started the runtime's threads; 0 until then. */
static pid_t running_trial_of(pid_t judge)
{
    char path[64], text[32] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", judge, judge);
    int fd = open(path, O_RDONLY);
    if (fd < 0) test_skip("/proc/PID/task/TID/children");
    assert_true(read(fd, text, sizeof text - 1) >= 0);
    close(fd);
    pid_t trial = (pid_t)strtol(text, NULL, 10);
    (void)snprintf(path, sizeof path, "/proc/%d/task", trial);
    struct stat threads; /* which has two links, and one for each thread */
    return stat(path, &threads) == 0 && threads.st_nlink > 3 ? trial : 0;
}

TEST(no_hog_outlives_a_judge_that_is_killed, .procs = 1)
{
    test_needs_native("prctl(PR_SET_CHILD_SUBREAPER)");
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); /* so that the orphan comes here */
    pid_t judge = fork(), trial;
    assert_true(judge >= 0);
    if (judge == 0) child_become((const char *[]){test_built("cede-stress"), "loop", "--duration=1m", NULL});
    EVENTUALLY((trial = running_trial_of(judge)) != 0);
    assert_int_equal(kill(judge, SIGKILL), 0);
    int status = 0;
    EVENTUALLY(waitpid(trial, &status, WNOHANG) == trial);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

/* ---- Tenants. CPU times are compared within one run, so load changes no share. ---- */

/* A number from the report on the tenant of this weight. */
static double of_tenant(const char *out, int weight, const char *key)
{
    char start[32];
    snprintf(start, sizeof start, "{\"weight\": %d,", weight);
    assert_contains(out, start);
    return number_after(strstr(out, start), key);
}

/* By their numbers of hogs the first two would get 12% and 38%. The bound tells that from 50% and 10% on any machine.
 */
TEST(tenants_share_by_weight_whatever_their_hogs_do, .also_movable = true)
{
    const int weights[] = {500, 100, 250, 150};
    char command[128];
    snprintf(command, sizeof command, "cede-stress tenants --json --procs %d --duration 2s --max-gap 10s %s",
             MIN(cede_maxprocs(0), cede_numcpu()), test_movable ? "--movable" : "");
    struct child child = run_built(command, NULL, 25);
    assert_exited(&child, 0);
    double total = 0, worst = 0;
    for (size_t i = 0; i < COUNT_OF(weights); i++) total += of_tenant(child.out, weights[i], "\"cpu_ns\":");
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        double got = of_tenant(child.out, weights[i], "\"cpu_ns\":");
        double due = of_tenant(child.out, weights[i], "\"due_ns\":");
        assert_int_equal((int)(1000 * due / total + 0.5), weights[i]);
        assert_in_range((int)(1000 * got / total), weights[i] - 90, weights[i] + 90);
        worst = MAX(worst, MAX(got - due, due - got));
    }
    if (strstr(child.out, "tenant_error_ns")) /* left out if a cgroup allows fewer CPUs than there are Ps */
        assert_int_equal(number_after(child.out, "\"tenant_error_ns\": {\"value\":"), worst);
}

/* The first loop keeps the P for the whole run, which is long enough for it to pass the least error that counts. */
TEST(tenants_that_do_not_get_their_share_are_reported, .procs = 1)
{
    struct child child = run_built("cede-stress tenants --hogs 3 --duration 3s", NO_PREEMPTION, 25);
    assert_exited(&child, 1);
    assert_contains(child.out, "UNFAIR tenants: the distance of a tenant's CPU time from its share");
    assert_contains(child.out, "UNFAIR tenants: a hog's wait within its tenant's share");
}

static int percent_due(const struct demand demands[3], int which, int cpus)
{
    return (int)(100 * contract_cpus_due(demands, 3, which, cpus) + 0.5);
}

TEST(what_a_tenant_cannot_use_is_due_to_the_others, .procs = -1)
{
    const struct demand demands[] = {{600, 1}, {300, 2}, {100, 8}};
    assert_int_equal(percent_due(demands, 0, 1), 60);
    assert_int_equal(percent_due(demands, 0, 2), 100);
    assert_int_equal(percent_due(demands, 1, 2), 75);
    assert_int_equal(percent_due(demands, 1, 4), 200);
    assert_int_equal(percent_due(demands, 2, 4), 100);
    assert_int_equal(percent_due(demands, 2, 64), 800);
}

TEST(a_tenant_has_rounds_of_its_own_and_may_be_two_points_off, .procs = -1)
{
    struct load load = {.tasks = 99, .cpus = 2, .slice = 10 * CEDE_MS, .tick = 4 * CEDE_MS};
    assert_int_equal(contract_wait_in_share(&load, 3, 0.25), (5 * 3 * 12 * 4 + 50) * CEDE_MS);
    assert_int_equal(contract_weight_error(10 * CEDE_SEC, 5 * CEDE_SEC), 200 * CEDE_MS);
    assert_int_equal(contract_weight_error(2 * CEDE_SEC, CEDE_SEC), 80 * CEDE_MS);
}

/* ---- The command line ---- */

TEST(options_work_as_people_type_them, .procs = 1)
{
    const char *argv[] = {test_built("cede-stress"),
                          "Yield, SPAWN",
                          "--hogs= 3 ",
                          "-p2",
                          "-d",
                          "0.02",
                          "--max-gap",
                          "5000 MS",
                          "--json",
                          NULL};
    struct child child = child_exec(argv, (struct child_options){0});
    assert_exited(&child, 0);
    assert_valid_json(child.out);
    assert_int_equal(count_occurrences(child.out, "\"name\""), 2);
    assert_int_equal(number_after(child.out, "\"count\":"), 3);
    assert_int_equal(number_after(child.out, "\"procs\":"), 2);
    assert_int_equal(number_after(child.out, "\"duration_ns\":"), 20 * CEDE_MS);
    assert_int_equal(number_after(child.out, "\"allowed_gap_ns\":"), 5 * CEDE_SEC);
    assert_string_equal(child.err, ""); /* no progress, since this is no terminal */
}

TEST(bad_usage_exits_with_2_and_names_the_cause, .procs = -1)
{
    const char *cases[][2] = {
        {"cede-stress --hogs 0", "--hogs"},
        {"cede-stress --hogs 1.5", "'1.5'"},
        {"cede-stress --hogs 109999999999999999999", "1 to 10000"},
        {"cede-stress --hogs", "requires an argument"},
        {"cede-stress --procs -1", "--procs"},
        {"cede-stress --duration 0", "--duration"},
        {"cede-stress --duration nan", "'nan'"},
        {"cede-stress --duration 2h", "up to 1h"},
        {"cede-stress --max-gap 50", "with a unit"},
        {"cede-stress --seed x", "--seed"},
        {"cede-stress --colour", "--colour"},
        {"cede-stress loop,lop", "no scenario 'lop'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child child = run_built(cases[i][0], NULL, 10);
        assert_exited(&child, 2);
        assert_contains(child.err, cases[i][1]);
        assert_string_equal(child.out, "");
    }
}

TEST(help_lists_options_and_scenarios, .procs = -1)
{
    struct child child = run_built("cede-stress --help", NULL, 10);
    assert_exited(&child, 0);
    assert_contains(child.out, "--max-gap");
    assert_contains(child.out, "pingpong");
}
