/* Groups with CPU options, for the tests of shares and of cancellation. */
#pragma once

#include <stdatomic.h>

#include "tests/support.h"

#define NEW_GROUP(...) must_be_group(cede_group_new(&(cede_group_opts){__VA_ARGS__}))

cede_group *must_be_group(cede_group *group);

/* Starts `count` tasks in the group, movable if test_movable is set. */
void start_in(cede_group *group, int count, cede_group_fn *fn, void *arg);

/* A tight loop that ends when its group is cancelled. */
int loop_until_canceled(void *unused);

/* Waits until the group has used that much more CPU time. */
void await_cpu_time(cede_group *group, int64_t cpu_time);

int64_t thread_cpu_ns(void);
