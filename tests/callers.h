/* A call waits in one of three ways, by who makes it: a plain thread, a task, or a task that is locked to its thread.
 */
#pragma once

#include "tests/support.h"

/* Runs the body as each kind of caller in turn. */
void run_as_each_caller(void (*body)(void));

/* As TEST, with a body that runs as each kind of caller, in one process. */
#define TEST_EACH_CALLER(behaviour, ...)                                                                               \
    static void behaviour##_body(void);                                                                                \
    TEST(behaviour, __VA_ARGS__)                                                                                       \
    {                                                                                                                  \
        run_as_each_caller(behaviour##_body);                                                                          \
    }                                                                                                                  \
    static void behaviour##_body(void)

/* As crowd_start, but every third is locked to its thread. */
void crowd_start_varied(struct crowd *crowd, cede_fn *fn, void *arg);

/* At 1 P with a long slice: starts a task, and returns when it has run as far as its first wait. */
void start_until_it_waits(cede_wg *wg, cede_fn *fn, void *arg);

/* These fail the case where cede would return null or an error. */
cede_chan *new_chan(size_t elem_size, size_t capacity);
cede_group *new_group(size_t limit, int64_t deadline);
void start_in_group(cede_group *group, cede_group_fn *fn, void *arg);

/* Fails unless cede_group_wait gives this result; then frees the group. */
void finish_group(cede_group *group, int result);

/* A function for a group's task. It returns -ECANCELED. */
int sleep_until_canceled(void *unused);
