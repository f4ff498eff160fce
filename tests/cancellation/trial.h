/* Cancels a call into a real library ten thousand times, and checks that the process is none the worse. */
#pragma once

#include <stdio.h>

#include "tests/io_support.h"

/* Ample for a loaded machine. */
#define TRIAL .procs = 2, .seconds = 250

struct trial {
    /* Makes the call, which only cancellation ends; releases what it took; and returns -ECANCELED. */
    cede_group_fn *call;
    /* How many are made, and then cancelled, together. */
    int width;
    /* Waits until that many are under way. Null waits for that many calls of trial_arrive. */
    void (*await_calls)(int count);
};

void trial_run(struct trial trial);

/* Says that one call has reached the place where it stays. */
void trial_arrive(void);

/* A stream that calls may write to. It must still work afterwards. */
extern FILE *trial_stream;
