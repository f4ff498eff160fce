/* How the kernel schedules threads. The process's settings are its main thread's, which are those that `taskset -p`,
 * `renice` and `chrt -p` show. Under a seccomp filter, which may kill for them, only the affinity is read.
 * The rules at the top of platform.h apply. */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct affinity {
    cpu_set_t sets[8]; /* 8192 CPUs, the most that Linux supports */
};

static inline bool affinities_are_equal(const struct affinity *one, const struct affinity *other)
{
    return CPU_EQUAL_S(sizeof *one, one->sets, other->sets);
}

struct affinity os_process_affinity(void);

/* Gives the thread the process's affinity if it still has `before`. One that has any other was placed on purpose. */
void os_thread_follow_affinity(int tid, const struct affinity *before);

/* Gives this thread the process's affinity, nice value and policy, as far as the kernel allows. */
void os_thread_adopt_process_scheduling(void);

/* Whether this thread keeps its CPU from others of its priority, for a tenth of a second or for ever. */
bool os_thread_is_real_time(void);
