/* tools/cede-gdb.py, in a real gdb that attaches to the case's own process. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/scenes.h"

/* Runs the commands, which end with a null, on a process id or a core file. Gives what gdb printed, errors last. */
static const char *debug(const char *target, const char *const *commands)
{
    const char *argv[64] = {"env",
                            "LC_ALL=C.UTF-8",
                            "gdb",
                            "-nx",
                            "-batch",
                            "-iex",
                            "set debuginfod enabled off",
                            "-ex",
                            "handle SIGURG stop",
                            "-x",
                            "tools/cede-gdb.py",
                            realpath("/proc/self/exe", NULL),
                            target};
    size_t count = 0;
    while (argv[count]) count++;
    for (; *commands; commands++) {
        argv[count++] = "-ex";
        argv[count++] = *commands;
    }
    struct child gdb = child_spawn(argv);
    if (count_occurrences(gdb.err, "ptrace: Operation not permitted")) test_skip("permission to trace a process");
    assert_false(gdb.timed_out);
    assert_lacks(gdb.err, "Python Exception");
    char *text;
    assert_true(asprintf(&text, "%s%s", gdb.out, gdb.err) > 0);
    return text;
}

static const char *debug_self(const char *const *commands)
{
    char option[32];
    test_needs_native("a process that gdb can trace");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    (void)snprintf(option, sizeof option, "--pid=%d", getpid());
    return debug(option, commands);
}

static NAMED void park_with_a_local(void *unused)
{
    volatile int telltale = 4242;
    park_for_ever(unused);
    telltale++;
}

/* Tasks 1 to 5: parked; preempted with a thread, and without; running; not started. */
static void set_the_scene(void)
{
    start_named(HOSTILE_NAME, park_with_a_local, NULL);
    await_arrivals(1);
    start_named("keeper", spin_below, NULL);
    assert_int_equal(cede_go_with(spin_below, NULL, &(cede_opts){.name = "mover", .movable = true}), 0);
    await_arrivals(3);
    EVENTUALLY(read_stats().switched && read_stats().kept_thread);
    start_named("runner", spin_in_section, NULL);
    await_arrivals(4);
    EVENTUALLY(count_occurrences(dump_now(), "preempted") == 2);
    start_named(NULL, spin_below, NULL);
}

#define CALLS "(#.*\n|  .*\n)*"
#define IN(function) "#[0-9]+ +(0x[0-9a-f]+ in )?" function " \\(.*\n"
#define THROUGH_TRAMPOLINE IN("trampoline") "#[0-9]+ +<signal handler called>\n" IN("spin_for_ever") IN("spin_below")
#define LOOK "cede tasks", "cede bt 1 full", "cede bt 2", "cede bt 3", "cede bt 4"

static void expect_the_scene(const char *text)
{
    assert_contains(text, "task 1 \"" HOSTILE_NAME_SHOWN "\": waiting (wait group), in park_with_a_local\n"
                          "task 2 \"keeper\": preempted, in spin_below, on gdb thread ");
    assert_contains(text, "task 5: not started, in spin_below\n");
    assert_matches(text, "in park_with_a_local\n#0 " ANY_LINES IN("park_for_ever")
                             ANY_LINES IN("park_with_a_local") " +telltale = 4242$");
    assert_matches(text, "\"keeper\": preempted.*\n" CALLS THROUGH_TRAMPOLINE);
    assert_matches(text, "\"mover\": preempted, in spin_below\n" CALLS THROUGH_TRAMPOLINE);
    assert_matches(text, "\"runner\": running.*\n" IN("spin_for_ever"));
    assert_lacks(text, "Backtrace stopped");
}

TEST(gdb_lists_tasks_and_shows_their_backtraces, .procs = 1)
{
    set_the_scene();
    const char *text =
        debug_self((const char *[]){LOOK, "echo plain\\n", "thread apply all bt", "cede bt 99", "cede bt one", NULL});
    expect_the_scene(text);
    assert_matches(text, "^plain\n" ANY_LINES THROUGH_TRAMPOLINE CALLS IN("cpu_context_entry") "(\n|cede)");
    assert_contains(text, "there is no task 99");
    assert_contains(text, "usage: cede bt ID");
}

TEST(gdb_lists_groups, .procs = 1)
{
    start_throttled_group();
    const char *text = debug_self((const char *[]){"cede groups", NULL});
    assert_matches(text, "^group 1 \".*" THROTTLED_GROUP);
    assert_contains(text, HOSTILE_NAME_SHOWN);
}

TEST(gdb_does_the_same_with_a_core_file, .procs = 1)
{
    char core[] = "/tmp/cede-test-XXXXXX", command[64];
    assert_true(mkstemp(core) >= 0);
    (void)snprintf(command, sizeof command, "gcore %s", core);
    /* gcore cannot read past a guard that is not a mapping. The kernel can, but its cores go wherever the system says.
     */
    refuse_system_call(SYS_madvise, 2, ADVISE_GUARD_INSTALL, EINVAL);
    refuse_system_call(SYS_process_madvise, 3, ADVISE_GUARD_INSTALL, EINVAL);
    set_the_scene();
    debug_self((const char *[]){command, NULL});
    const char *text = debug(core, (const char *[]){LOOK, NULL});
    unlink(core);
    expect_the_scene(text);
}

static volatile bool gdb_is_here;

static NAMED void reach_breakpoint(void)
{
    KEEP_FRAME();
}

static void outlast_preemptions(void *unused)
{
    (void)unused;
    EVENTUALLY(gdb_is_here);
    uint64_t before = read_stats().kept_thread;
    while (read_stats().kept_thread < before + 5) cede_sleep(30 * CEDE_MS);
    reach_breakpoint();
}

TEST(preemption_does_not_stop_a_program_under_gdb, .procs = 1)
{
    for (int i = 0; i < 2; i++) start_named("spinner", spin_for_ever, NULL);
    start_named("watcher", outlast_preemptions, NULL);
    const char *text =
        debug_self((const char *[]){"break reach_breakpoint", "set var gdb_is_here = 1", "continue", NULL});
    assert_matches(text, "hit Breakpoint 1, .*reach_breakpoint");
    assert_lacks(text, "received signal");
}

TEST(without_a_process_the_commands_say_so, .procs = 1)
{
    assert_contains(debug("-quiet", (const char *[]){"cede tasks", NULL}), "needs a process or a core file");
}
