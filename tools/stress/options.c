#include "options.h"

#define CEDE_KEEP_ERRNO /* only a constant is wanted here: the judge's process never enters the library */
#include <cede.h>
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SLICE (10 * MILLISECOND)

static void print_help(void)
{
    printf("Usage: cede-stress [OPTION...] [SCENARIO...]\n"
           "\n"
           "Runs hogs, tasks that try to keep the CPU, beside a task that sleeps 1 ms at a time.\n"
           "Reports how late the sleeper woke, whether it or any hog starved, and whether the\n"
           "scheduler kept the other rules of its contract.\n"
           "\n"
           "  -n, --hogs N          hogs in each scenario (default: %d for each P, in most)\n"
           "  -p, --procs N         Ps (default: the runtime's, or CEDE_MAXPROCS, in most)\n"
           "  -d, --duration TIME   least length of each scenario: 500ms, 2s, 1m (default: 1s)\n"
           "  -g, --max-gap TIME    judge only by this: the longest that a task may go without running\n"
           "                        (default: the contract, whose gap is five rounds and 50ms)\n"
           "  -m, --movable         start tasks as movable, except hogs that block their thread\n"
           "  -s, --seed N          seed of the mix and of the malloc sizes (default: 1)\n"
           "  -j, --json            print JSON instead of tables\n"
           "  -h, --help            show this\n"
           "\n"
           "Scenarios (default: all):\n",
           HOGS_PER_PROC);
    for (int i = 0; i < SCENARIOS; i++) printf("  %-10s %s\n", scenarios[i].name, scenarios[i].summary);
    puts("\nExit status: 0 if all went well, 1 if a task starved, a rule was broken or a scenario failed,\n"
         "2 for bad usage.\n"
         "To see it catch starvation: CEDE_DEBUG=asyncpreemptoff=1 cede-stress loop");
}

__attribute__((noreturn)) static void exit_with_hint(void)
{
    fputs("Try 'cede-stress --help'.\n", stderr);
    exit(2);
}

__attribute__((noreturn, format(printf, 1, 2))) static void bad_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vwarnx(format, arguments);
    va_end(arguments);
    exit_with_hint();
}

/* Whether text is the word, apart from letter case and surrounding spaces. */
static bool is_word(const char *text, const char *word)
{
    while (isspace((unsigned char)*text)) text++;
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && text[length + strspn(text + length, " \t\r\n")] == '\0';
}

static int count_option(const char *option, const char *text, int least, int most)
{
    char *rest;
    long value = strtol(text, &rest, 10);
    if (rest == text || !is_word(rest, "") || value < least || value > most)
        bad_usage("%s takes a whole number from %d to %d, not '%s'", option, least, most, text);
    return (int)value;
}

/* Returns 0 unless text is a time up to MAX_TIME. A bare number counts in bare_unit, and is refused if that is 0. */
static int64_t parse_time(const char *text, int64_t bare_unit)
{
    const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        {"", bare_unit},      {"ns", 1},
        {"us", MICROSECOND},  {"µs", MICROSECOND},
        {"μs", MICROSECOND},  {"usec", MICROSECOND},
        {"ms", MILLISECOND},  {"msec", MILLISECOND},
        {"s", SECOND},        {"sec", SECOND},
        {"m", 60 * SECOND},   {"min", 60 * SECOND},
        {"h", 3600 * SECOND},
    };
    char *rest;
    double number = strtod(text, &rest);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double ns = number * (double)units[i].ns;
        if (is_word(rest, units[i].name) && ns >= 1 && ns <= MAX_TIME) return (int64_t)ns;
    }
    return 0;
}

static int64_t time_option(const char *option, const char *text, int64_t bare_unit)
{
    int64_t ns = parse_time(text, bare_unit);
    if (!ns)
        bad_usage("%s takes a time with a unit, above 0 and up to 1h, such as 500ms or 2s, not '%s'", option, text);
    return ns;
}

/* Marks the scenarios in a comma-separated list, and returns how many it names. */
static int choose(struct options *options, char *list)
{
    int named = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        if (is_word(name, "")) continue;
        int before = named;
        for (int i = 0; i < SCENARIOS; i++) {
            if (!is_word(name, scenarios[i].name) && !is_word(name, "all")) continue;
            options->chosen[i] = true;
            named++;
        }
        if (named == before) bad_usage("there is no scenario '%s'", name);
    }
    return named;
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"hogs", required_argument, NULL, 'n'},
        {"procs", required_argument, NULL, 'p'},
        {"duration", required_argument, NULL, 'd'},
        {"max-gap", required_argument, NULL, 'g'},
        {"seed", required_argument, NULL, 's'},
        {"movable", no_argument, NULL, 'm'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.duration = SECOND, .seed = 1};
    for (int letter; (letter = getopt_long(argc, argv, "n:p:d:g:s:mjh", known, NULL)) != -1;) {
        switch (letter) {
        case 'n':
            options.hogs = count_option("--hogs", optarg, 1, MAX_HOGS);
            break;
        case 'p':
            options.procs = count_option("--procs", optarg, 1, CEDE_MAX_PROCS);
            break;
        case 'd':
            options.duration = time_option("--duration", optarg, SECOND);
            break;
        case 'g':
            options.max_gap = time_option("--max-gap", optarg, 0); /* a bare 50 could as well mean ms as s */
            break;
        case 's':
            options.seed = count_option("--seed", optarg, 0, INT_MAX);
            break;
        case 'm':
            options.movable = true;
            break;
        case 'j':
            options.json = true;
            break;
        case 'h':
            print_help();
            exit(0);
        default: /* getopt_long has said what is wrong */
            exit_with_hint();
        }
    }

    int named = 0;
    for (int i = optind; i < argc; i++) named += choose(&options, argv[i]);
    if (!named) choose(&options, (char[]){"all"});

    const char *slice = getenv("CEDE_SLICE"); /* the runtime is the one to complain about a bad value */
    options.slice = slice ? parse_time(slice, 0) : 0;
    if (!options.slice) options.slice = DEFAULT_SLICE;
    return options;
}
