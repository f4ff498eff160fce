/* Where the runtime calls up into the diagnostics, which fill this in as the library is loaded. */
#pragma once

#include "core/sched/task.h"

struct observers {
    /* As the runtime starts, perhaps more than once. */
    void (*start)(size_t tls_size);

    /* In the SIGURG handler, with each signal of cede's. True if the handler must do no more. */
    bool (*on_sigurg)(struct task *task, void *context);

    /* Calls sleep(wait) for a plain thread. */
    void (*plain_thread_waits)(struct wait *wait, void (*sleep)(struct wait *));

    /* After each tick of sysmon's. Returns when to tick again if the runtime stays idle. */
    int64_t (*after_tick)(bool busy, int64_t now);

    /* On the spawner, whenever it wakes. */
    void (*do_chores)(void);
};

extern struct observers observers;
