/* The command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "scenarios.h"
#include "units.h"

#define MAX_HOGS 10000

struct options {
    bool chosen[SCENARIOS];
    int hogs;  /* 0 for the scenario's own number */
    int procs; /* likewise */
    int64_t duration;
    int64_t max_gap; /* 0 to judge by the contract */
    int64_t slice;   /* what CEDE_SLICE says, or the runtime's default */
    int seed;
    bool movable;
    bool json;
};

/* Exits with status 0 after --help, and with 2 after a message about bad usage. */
struct options options_parse(int argc, char **argv);
