/* The command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "hogs.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

#define MAX_HOGS 10000
#define MAX_TIME (3600 * SECOND)

struct options {
    bool chosen[SCENARIOS];
    int hogs;  /* 0 for HOGS_PER_PROC on each P */
    int procs; /* 0 for the runtime's default */
    int64_t duration;
    int64_t max_gap; /* 0 lets the judge work it out */
    int64_t slice;   /* what CEDE_SLICE says; 0 for the runtime's default */
    int seed;
    bool movable;
    bool json;
};

enum { HOGS_PER_PROC = 8 };

/* Exits with status 0 after --help, and with 2 after a message about bad usage. */
struct options options_parse(int argc, char **argv);
