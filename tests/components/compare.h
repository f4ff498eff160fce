/* Compares what a library gives in preempted tasks with what it gives on the main thread alone. */
#pragma once

#include "tests/storm.h"
#include "tools/components/jobs.h"

/* Repeats the job in many tasks, a seed each, until they have often been preempted; then runs each seed serially.
 * Fails unless every run of a seed gave the same bytes. The tasks come first, so they also race to set the library up.
 */
void expect_serial_bytes(component_job *job);

/* What the job prints. The caller frees the bytes, which end with a zero. */
struct output {
    char *bytes;
    size_t size;
} output_of(component_job *job, unsigned seed);
