/* Where the runtime calls up into the diagnostics, which fill this in as the library is loaded. */
#pragma once

#include "core/sched/task.h"

enum { THREAD_WRITES_MAX = 64 };

/* What a task has changed since it came onto its thread. */
struct thread_writes {
    size_t count;
    struct thread_write {
        uintptr_t module;  /* an address in the one whose thread-locals these are; 0 for a key */
        struct span bytes; /* in that module's block; or it begins with the key */
    } list[THREAD_WRITES_MAX];
};

struct observers {
    /* As the runtime starts, perhaps more than once. */
    void (*start)(size_t tls_size);

    /* In the SIGURG handler, with each signal of cede's. True if the handler must do no more. */
    bool (*on_sigurg)(struct task *task, void *context);

    /* On an M's new thread. Returns a timer for the thread to delete as it ends, or a negative number. */
    int (*thread_begins)(void);

    /* In the SIGURG handler, with each signal of that timer. */
    void (*on_sample)(struct task *task, void *context, unsigned periods);

    /* Calls sleep(wait) for a plain thread. */
    void (*plain_thread_waits)(struct wait *wait, void (*sleep)(struct wait *));

    /* After each tick of sysmon's. Returns when to tick again if the runtime stays idle. */
    int64_t (*after_tick)(bool busy, int64_t now);

    /* For checkthreadstate. The first is called inside the runtime, as a task leaves its thread. The second is called
     * outside it on the task's next thread, with those writes, or with null as the task begins. */
    void (*find_thread_writes)(struct task *self, struct thread_writes *writes);
    void (*watch_thread)(struct task *self, void *writes);

    /* On the spawner, whenever it wakes. */
    void (*do_chores)(void);
};

extern struct observers observers;
