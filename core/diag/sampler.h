/* Taking samples of the threads that run tasks, for CEDE_PROFILE. */
#pragma once

#include <ucontext.h>

#include "core/base/name.h"
#include "core/sched/task.h"

#define SAMPLE_PERIOD (10 * CEDE_MS)

enum { SAMPLE_GROUPS_MAX = 8, SAMPLE_STACK_MAX = 512 << 10 };

struct cpu_sample {
    unsigned periods; /* of CPU time that it stands for */
    bool has_task;
    char task[NAME_KEPT + 1];
    size_t group_count;
    char groups[SAMPLE_GROUPS_MAX][NAME_KEPT + 1]; /* those that have a name, from the innermost out */

    /* Whatever pointed into the stack now points into its copy. That is empty if the thread was on no task's stack. */
    ucontext_t context;
    size_t stack_words;
    uintptr_t stack[SAMPLE_STACK_MAX / sizeof(uintptr_t)] OWN_CACHE_LINE;
};

/* Before any M exists. False when out of memory. */
bool sampler_start(void);
void sampler_stop(void);
bool sampler_is_on(void);

/* The observers of the same names. */
int sampler_thread_begins(void);
void sampler_on_sample(struct task *task, void *context, unsigned periods);

/* The rest are for one thread. */

bool sampler_has_samples(void);
void sampler_drain(void (*visit)(struct cpu_sample *sample));

/* The periods for which there was no room, since the last call. */
uint64_t sampler_take_lost(void);
