#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "side.h"
#include "without.h"

static const char *argument_text;

long argument(long least, long fallback)
{
    if (!argument_text) return fallback;
    char *end;
    long value = strtol(argument_text, &end, 10);
    if (end == argument_text || *end || value < least || value > INT_MAX)
        errx(2, "ARG must be a whole number from %ld to %d, not '%s'", least, INT_MAX, argument_text);
    return value;
}

const struct workload *find_workload(const char *name)
{
    for (const struct workload *const *table = side_workloads; *table; table++)
        for (const struct workload *workload = *table; workload->name; workload++)
            if (strcmp(workload->name, name) == 0) return workload;
    return NULL;
}

static void print_usage(const char *program)
{
    fprintf(stderr, "usage: %s [--without FEATURE]... WORKLOAD [ARG]\nworkloads:", program);
    for (const struct workload *const *table = side_workloads; *table; table++)
        for (const struct workload *workload = *table; workload->name; workload++)
            fprintf(stderr, " %s", workload->name);
    fputc('\n', stderr);
}

int main(int argc, char **argv)
{
    heed_option_without(argc, argv);
    const struct workload *workload = argc == 2 || argc == 3 ? find_workload(argv[1]) : NULL;
    if (!workload) {
        print_usage(argv[0]);
        return 2;
    }
    argument_text = argv[2];
    side_run(workload->run);
    report_print(workload->name, side_procs());
    return 0;
}
