#include "tests/components/compare.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { TASKS = 24 };

static struct {
    component_job *job;
    atomic_uint started, been_round;
    atomic_bool stop;
    struct output first[TASKS];
} run;

struct output output_of(component_job *job, unsigned seed)
{
    struct output output;
    FILE *out = open_memstream(&output.bytes, &output.size);
    assert_non_null(out);
    job(seed, out);
    assert_int_equal(fclose(out), 0);
    assert_true(output.size > 0);
    return output;
}

static void expect_first_output_again(unsigned seed)
{
    struct output again = output_of(run.job, seed);
    assert_int_equal(again.size, run.first[seed].size);
    assert_memory_equal(again.bytes, run.first[seed].bytes, again.size);
    free(again.bytes);
}

static void repeat_job(void *unused)
{
    (void)unused;
    unsigned seed = run.started++;
    run.first[seed] = output_of(run.job, seed);
    run.been_round++;
    while (!run.stop) expect_first_output_again(seed);
}

void expect_serial_bytes(component_job *job)
{
    cede_wg running = {0};
    run.job = job;
    for (int i = 0; i < TASKS; i++) start_task(&running, repeat_job, NULL);
    EVENTUALLY(run.been_round == TASKS && often_preempted());
    run.stop = true;
    join_tasks(&running);
    for (unsigned seed = 0; seed < TASKS; seed++) expect_first_output_again(seed);
}
