/* Runs the cases that TEST declares, one process at a time, and judges each by how its process ends. */
#include "tests/runner.h"

#include <err.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cede.h"
#include "tests/child.h"
#include "tests/sanitizers.h"
#include "tools/bench/without.h"

enum { DEFAULT_SECONDS = 30, EXIT_USAGE = 2, EXIT_SKIPPED = 77, LINE_SIZE = 256 };

enum verdict { PASSED, FAILED, SKIPPED, VERDICTS };

/* One run of a case. */
struct variant {
    const struct test_case *test;
    int procs;
    bool movable;
};

struct options {
    bool list;
    int procs; /* in place of 1 and 2; 0 for those */
    long repeat;
    char **filters; /* ends with a null */
};

static const char usage[] = "usage: cede-tests [--without FEATURE] [--list] [--repeat N] [--procs N] [TEXT...]\n"
                            "Runs the cases whose file/name contains any TEXT, or all of them.\n"
                            "With --procs, only those that may run on any number of Ps, and on N.\n"
                            "Under an emulator, put its command in TEST_EMULATOR too.\n";

bool test_movable;

static struct test_case *first_case, **last_link = &first_case;

void test_register(struct test_case *test)
{
    *last_link = test;
    last_link = &test->next;
}

const char *test_built(const char *relative)
{
    char program[PATH_MAX], *path;
    assert_non_null(realpath("/proc/self/exe", program));
    assert_true(asprintf(&path, "%s/%s", dirname(dirname(program)), relative) > 0);
    return path;
}

void test_skip(const char *missing_feature)
{
    (void)fprintf(stderr, "needs %s", missing_feature);
    _exit(EXIT_SKIPPED);
}

const char *test_emulator(void)
{
    const char *command = getenv("TEST_EMULATOR");
    return command && command[strspn(command, " ")] ? command : NULL;
}

void test_needs_native(const char *missing_feature)
{
    if (test_emulator()) test_skip(missing_feature);
}

static int parse_count(const char *option, const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > INT_MAX) errx(EXIT_USAGE, "%s takes a number above 0, not \"%s\"", option, text);
    return (int)count;
}

int test_slowdown(void)
{
    const char *factor = getenv("TEST_SLOWDOWN");
    return factor ? parse_count("TEST_SLOWDOWN", factor) : 1;
}

bool test_on_gvisor(void)
{
    return getenv("TEST_GVISOR");
}

/* ---- In the case's process ---- */

static void call_body(void *test)
{
    ((const struct test_case *)test)->body();
}

static void run_under_cmocka(void **state)
{
    /* CMocka would catch these and jump to the main thread's stack, from whichever thread got them. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) (void)signal(faults[i], SIG_DFL);

    struct test_case *test = *state;
    if (test->in_task)
        assert_int_equal(cede_run(call_body, test), 0);
    else
        call_body(test);
}

static void enter_case(void *arg)
{
    const struct variant *variant = arg;
    (void)signal(SIGINT, SIG_DFL);
    (void)signal(SIGTERM, SIG_DFL);
    if (variant->procs > 0) {
        char procs[16];
        (void)snprintf(procs, sizeof procs, "%d", variant->procs);
        setenv("CEDE_MAXPROCS", procs, 0);
    }
    test_movable = variant->movable;
    if (test_movable) test_not_under(ASAN | TSAN, MOVING);
    const struct CMUnitTest alone[] = {
        {.name = variant->test->name, .test_func = run_under_cmocka, .initial_state = (void *)variant->test}};
    exit(cmocka_run_group_tests(alone, NULL, NULL));
}

/* ---- In the runner's process ---- */

static bool printed(const struct child *child, const char *text)
{
    return strstr(child->out, text) || strstr(child->err, text);
}

/* Says why the case failed; leaves `why` empty if it did not. */
static void find_fault(const struct test_case *test, const struct child *child, char why[LINE_SIZE])
{
    /* A failed assertion aborts, and must not pass for the abort that a case expects. */
    bool assertion_failed = child->signal == SIGABRT && printed(child, "error: Failure!");
    if (child->timed_out)
        (void)snprintf(why, LINE_SIZE, "killed at its time limit");
    else if (assertion_failed)
        (void)snprintf(why, LINE_SIZE, "an assertion failed");
    else if (child->signal && child->signal != test->dies_by)
        (void)snprintf(why, LINE_SIZE, "ended by a signal: %s", strsignal(child->signal));
    else if (child->exit_code > 0)
        (void)snprintf(why, LINE_SIZE, "exit status %d", child->exit_code);
    else if (child->signal != test->dies_by)
        (void)snprintf(why, LINE_SIZE, "should have ended by a signal: %s", strsignal(test->dies_by));
    else if (test->prints && !printed(child, test->prints))
        (void)snprintf(why, LINE_SIZE, "should have printed \"%s\"", test->prints);
}

static void print_indented(const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");
        printf("    %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

static enum verdict run_variant(struct variant *variant, const char *title)
{
    const struct test_case *test = variant->test;
    double seconds = test->seconds ? test->seconds : DEFAULT_SECONDS;
    struct child_options options = {.env = test->env, .seconds = seconds * test_slowdown(), .own_group = true};
    struct child child = child_call(enter_case, variant, options);

    char why[LINE_SIZE] = "";
    find_fault(test, &child, why);
    enum verdict verdict = child.exit_code == EXIT_SKIPPED ? SKIPPED : *why ? FAILED : PASSED;
    static const char *const words[] = {[PASSED] = "ok", [FAILED] = "FAIL", [SKIPPED] = "skip"};
    printf("%-4s %6.2f s  %s\n", words[verdict], (double)child.elapsed_ns / 1e9, title);
    if (verdict == FAILED) {
        print_indented(why);
        print_indented(child.out);
    }
    if (verdict != PASSED) print_indented(child.err);
    child_free(&child);
    return verdict;
}

/* "test_chan/a_closed_channel_drains (2 P, movable)" */
static void write_title(const struct variant *variant, char title[LINE_SIZE])
{
    const char *slash = strrchr(variant->test->file, '/');
    const char *file = slash ? slash + 1 : variant->test->file;
    char setup[32] = "";
    if (variant->procs > 0)
        (void)snprintf(setup, sizeof setup, " (%d P%s)", variant->procs, variant->movable ? ", movable" : "");
    else if (variant->movable)
        (void)snprintf(setup, sizeof setup, " (movable)");
    (void)snprintf(title, LINE_SIZE, "%.*s/%s%s", (int)strcspn(file, "."), file, variant->test->name, setup);
}

static bool is_selected(const char *title, char **filters)
{
    for (char **filter = filters; *filter; filter++)
        if (strstr(title, *filter)) return true;
    return !*filters;
}

/* Returns how many of the case's variants were selected. */
static int run_case(const struct test_case *test, const struct options *options, int counts[VERDICTS])
{
    int selected = 0;
    int fewest_procs = test->procs ? test->procs : 1, most_procs = test->procs ? test->procs : 2;
    if (options->procs && test->procs) return 0;
    if (options->procs) fewest_procs = most_procs = options->procs;
    for (int procs = fewest_procs; procs <= most_procs; procs++) {
        for (int movable = 0; movable <= test->also_movable; movable++) {
            struct variant variant = {test, procs, movable};
            char title[LINE_SIZE];
            write_title(&variant, title);
            if (!is_selected(title, options->filters)) continue;
            selected++;
            if (options->list)
                puts(title);
            else
                for (long i = 0; i < options->repeat; i++) counts[run_variant(&variant, title)]++;
        }
    }
    return selected;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"list", no_argument, NULL, 'l'},
                                          {"repeat", required_argument, NULL, 'r'},
                                          {"procs", required_argument, NULL, 'p'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct options options = {.repeat = 1};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'l') {
            options.list = true;
        } else if (option == 'r') {
            options.repeat = parse_count("--repeat", optarg);
        } else if (option == 'p') {
            options.procs = parse_count("--procs", optarg);
        } else {
            (void)fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : EXIT_USAGE);
        }
    }
    options.filters = argv + optind;
    return options;
}

static void clear_cede_variables(void)
{
    for (char **entry = environ; *entry;) {
        if (strncmp(*entry, "CEDE_", strlen("CEDE_")) != 0 || !strchr(*entry, '=')) {
            entry++;
            continue;
        }
        char *name = strndup(*entry, strcspn(*entry, "="));
        unsetenv(name);
        free(name);
        entry = environ;
    }
}

/* The case is in a process group of its own, which the terminal's Ctrl-C does not reach. */
static void end_with_running_case(int number)
{
    child_kill_group();
    (void)raise(number);
}

int main(int argc, char **argv)
{
    heed_option_without(argc, argv);
    struct options options = parse_options(argc, argv);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    clear_cede_variables();
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    struct sigaction interrupt = {.sa_handler = end_with_running_case, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &interrupt, NULL);
    sigaction(SIGTERM, &interrupt, NULL);

    int selected = 0, counts[VERDICTS] = {0};
    for (const struct test_case *test = first_case; test; test = test->next)
        selected += run_case(test, &options, counts);

    if (!selected) warnx("no case matches; --list shows their names");
    if (!options.list) {
        printf("%d passed, %d failed", counts[PASSED], counts[FAILED]);
        if (counts[SKIPPED]) printf(", %d skipped", counts[SKIPPED]);
        putchar('\n');
    }
    return !selected || counts[FAILED];
}
