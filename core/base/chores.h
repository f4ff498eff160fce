/* Chores are what a thread with a P may not wait for: creating threads, trimming pools, writing to stderr. The spawner
 * does them all. Any layer may tell it that there is a new one. */
#pragma once

#include "core/base/base.h"

/* Async-signal-safe. */
void chores_wake(void);

/* The spawner takes a count, does its chores, and then sleeps unless it has been woken since the count. */
unsigned chores_count_wakes(void);
void chores_sleep(unsigned count, int64_t deadline);
