/* The programs in tools/examples, run as a user runs them. The servers are in test_servers.c. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support.h"

static const char *output_of(const char *command, const char *env)
{
    struct child child = run_built(command, env, 25);
    assert_exited(&child, 0);
    assert_string_equal(child.err, "");
    return child.out;
}

static void become_for_a_cpu_second(void *program)
{
    assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){1, 1}), 0);
    child_become((const char *[]){test_built(program), NULL});
}

/* The limit is on CPU time, so that a program which was only slow to start does not pass for one that hangs. */
static const char *output_of_hang_without_preemption(const char *program)
{
    struct child_options options = {.env = "CEDE_DEBUG=asyncpreemptoff=1"};
    struct child child = child_call(become_for_a_cpu_second, (void *)program, options);
    assert_false(child.timed_out);
    assert_died_by(&child, SIGKILL);
    return child.out;
}

static void assert_woke_beside_the_loop(const char *out)
{
    assert_true(number_after(out, "woke after") >= 10);
    assert_true(number_after(out, "with n at") > 0);
}

TEST(preempt_wakes_beside_a_tight_loop, .procs = -1)
{
    assert_woke_beside_the_loop(output_of("examples/preempt", NULL));
}

TEST(preempt_hangs_without_asynchronous_preemption, .procs = -1)
{
    assert_string_equal(output_of_hang_without_preemption("examples/preempt"), "");
}

TEST(preempt_wakes_through_a_checkpoint_without_asynchronous_preemption, .procs = -1)
{
    assert_woke_beside_the_loop(output_of("examples/preempt --checkpoint", "CEDE_DEBUG=asyncpreemptoff=1"));
}

TEST(turns_shows_two_loops_sharing_one_cpu_through_the_trampoline, .procs = -1)
{
    const char *out = output_of("examples/turns", NULL);
    assert_true(number_after(out, "first loop") >= 3);
    assert_true(number_after(out, "second loop") >= 3);
    assert_true(number_after(out, "trampoline") >= 5);
    assert_true(number_after(out, "CPUs in use") < 1.25);
}

TEST(spin_gives_its_checksum)
{
    const char *out = output_of("examples/spin", NULL);
    assert_contains(out, "checksum: 6185594040096594035\n");
    assert_int_equal(number_after(out, "CPUs:"), cede_numcpu());
    assert_int_equal(number_after(out, "Ps:"), cede_maxprocs(0));
}

TEST(spin_sleeps_its_tasks_side_by_side)
{
    const char *out = output_of("examples/spin --wait", NULL);
    assert_contains(out, "checksum: 4\n");
    assert_in_range(number_after(out, "time:"), 200, 799); /* one after another, they would take 800 ms */
}

TEST(parked_holds_100000_tasks_on_a_few_threads)
{
    test_needs_native(OWN_MEMORY_ACCOUNT);
    const char *out = output_of("examples/parked", NULL);
    assert_contains(out, "tasks: 100001\n");
    assert_in_range(number_after(out, "bytes per task:"), 1, 2 * sysconf(_SC_PAGESIZE));
    assert_in_range(number_after(out, "OS threads:"), 2, 8);
}

TEST(hashes_gives_the_same_checksum_both_ways)
{
    const char *out = output_of("examples/hashes", NULL);
    assert_contains(out, "a task each: checksum 17887811955959963488 in ");
    assert_contains(out, "worker pool: checksum 17887811955959963488 in ");
}

TEST(race_loses_updates_until_it_takes_a_lock, .procs = -1)
{
    const char *out = output_of("examples/race", NULL);
    assert_true(number_after(out, "no lock: lost") > 0);
    assert_contains(out, "cede_mutex: lost 0 of");
}

TEST(examples_refuse_an_unknown_argument, .procs = -1)
{
    const char *commands[] = {"examples/preempt --wait", "examples/spin --wait 1"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct child child = run_built(commands[i], NULL, 10);
        assert_exited(&child, 2);
        assert_contains(child.err, "usage:");
    }
}

TEST(the_checker_of_thread_state_is_silent_on_the_examples, .procs = 2, .seconds = 120)
{
    static const char *const commands[] = {"examples/preempt", "examples/spin --wait", "examples/turns",
                                           "examples/limits", "examples/lua"};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_string_not_equal(output_of(commands[i], "CEDE_DEBUG=checkthreadstate=1"), "");
}

/* ---- pipeline ---- */

/* In the script, `pipeline` is that example. */
static struct child run_script(const char *script)
{
    const char *prelude = "program=$1; pipeline() { $TEST_EMULATOR \"$program\"; }; eval \"$2\"";
    const char *argv[] = {"sh", "-c", prelude, "sh", test_built("examples/pipeline"), script, NULL};
    return child_exec(argv, (struct child_options){0});
}

static void assert_prints(const char *script, const char *expected)
{
    struct child child = run_script(script);
    assert_exited(&child, 0);
    assert_string_equal(child.out, expected);
}

TEST(pipeline_sums_every_line)
{
    assert_prints("seq 20000 | pipeline", "sum of squares: 2666866670000\n");
    assert_prints("printf ' 3 \r\n-4' | pipeline", "sum of squares: 25\n");
    assert_prints("pipeline", "sum of squares: 0\n");
}

TEST(pipeline_stops_at_its_first_error_though_the_input_is_endless)
{
    struct child child = run_script("{ seq 1000; echo oops; yes 1; } | pipeline");
    assert_exited(&child, 1);
    assert_contains(child.err, "\"oops\" is not a number");
    assert_contains(child.err, "stopped: Invalid argument");
    assert_string_equal(child.out, "");

    child = run_script("pipeline </dev/zero");
    assert_exited(&child, 1);
    assert_contains(child.err, "stopped: Message too long");
}

/* ---- limits ---- */

TEST(limits_prints_the_counts_and_their_source, .procs = -1)
{
    struct child child = run_built("examples/limits", "CEDE_MAXPROCS=3", 10);
    assert_exited(&child, 0);
    assert_contains(child.out, "\nPs: 3, from CEDE_MAXPROCS\nthrottled: ");
    assert_int_equal(count_occurrences(child.out, "\nlimit: none\n"), read_stats().cpu_limit == 0);

    char expected[64];
    child = run_built("examples/limits", "CEDE_DEBUG=containermaxprocs=0", 10);
    (void)snprintf(expected, sizeof expected, "CPUs: %d\n", cede_numcpu());
    assert_contains(child.out, expected);
    (void)snprintf(expected, sizeof expected, "Ps: %d, from the CPU affinity\n", cede_numcpu());
    assert_contains(child.out, expected);
}

/* ---- tenants ---- */

TEST(tenants_split_the_cpu_evenly_and_a_runaway_is_stopped, .procs = -1, .seconds = 130)
{
    test_needs_native(MANY_TIMERS);
    struct child example = run_built("examples/tenants", NULL, 120);
    assert_exited(&example, 0);
    assert_in_range(number_after(example.out, "100 loops"), 35, 65); /* without weights, 99 */
    assert_true(number_after(example.out, "stopped after") >= 50);
    assert_contains(example.out, cede_strerror(CEDE_EBUDGET));
    assert_string_equal(example.err, "");
}

/* ---- scripts ---- */

TEST(scripts_stops_runaways_and_bills_their_tenants, .procs = -1)
{
    const char *out = output_of("examples/scripts", NULL);
    assert_matches(out, "^basic  while true do end  =>  CPU budget spent$");
    assert_matches(out, "^gold   string.find.*  =>  CPU budget spent$");
    assert_matches(out, "^gold   repeat pcall.*  =>  CPU budget spent$");
    assert_matches(out, "^gold .*  =>  500500$");
    assert_true(number_after(out, "bill for gold:") >= 400);
    assert_true(number_after(out, "bill for basic:") >= 200);
}

TEST(scripts_spends_two_budgets_of_the_heavier_tenant_before_one_of_the_lighter, .procs = 1)
{
    const char *last = strstr(output_of("examples/scripts", NULL), "while true do end");
    assert_non_null(last);
    assert_int_equal(count_occurrences(last, "CPU budget spent"), 1);
}

static void assert_answers(const char *script, const char *answer)
{
    const char *argv[] = {test_built("examples/scripts"), script, "return 6 * 7", NULL};
    struct child child = child_exec(argv, (struct child_options){0});
    assert_exited(&child, 0);
    assert_contains(child.out, answer);
    assert_contains(child.out, "=>  42\n");
}

TEST(scripts_get_no_files_and_no_bytecode, .procs = -1)
{
    assert_answers("return io or os or package or debug or require or dofile or loadfile or load or print",
                   "=>  nil\n");
    assert_answers("\033Lua", "attempt to load a binary chunk");
}

TEST(scripts_that_fail_leave_the_service_running, .procs = -1)
{
    assert_answers("return #('x'):rep(20 << 20)", "not enough memory");
    assert_answers("local t while true do t = {t, ('x'):rep(1000):rep(1000)} end", "not enough memory");
    assert_answers("return (", "unexpected symbol");
    assert_answers("error({})", "not a string");
    assert_answers("local function f() ('x'):gsub('.', f) end return select(2, xpcall(f, f))", "error handling");
    assert_answers("return setmetatable({}, {__tostring = function() while true do end end})", "CPU budget spent");
}

/* ---- lua ---- */

TEST(lua_scripts_answer_beside_an_endless_one, .procs = -1)
{
    struct child example = run_built("examples/lua", NULL, 20);
    assert_exited(&example, 0);
    assert_contains(example.out, "endless: started");
    assert_int_equal(count_occurrences(example.out, "clock: tick"), 3);
    assert_contains(example.out, "sum: 4500001500000");
    assert_contains(example.out, "C stack overflow");
    assert_contains(example.out, "all answered");
    assert_string_equal(example.err, "");
}

TEST(without_preemption_the_endless_lua_script_starves_the_others, .procs = -1)
{
    assert_string_equal(output_of_hang_without_preemption("examples/lua"), "endless: started\n");
}
