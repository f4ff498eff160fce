/* What the rest of the runtime asks of the diagnostics, tracing aside.
 *
 * A report may be wanted while a stopped thread holds any lock, the runtime's own included. So reports stop nothing,
 * read the scheduler's state without its lock, get their memory from mmap, and give up on libunwind if it blocks. */
#pragma once

#include "core/sched/sched.h"

/* Installs the signal handlers, and starts whatever the settings ask for. Only the first call does anything. */
void diag_start(size_t tls_size);

bool reporter_is_running(void);

/* Whether a report is copying some task's name, so that none may be freed. That lasts only a moment. */
bool inspect_is_copying_a_name(void);

/* While a report reads other tasks, no stack may be unmapped. */
bool inspect_try_exclude(void);
void inspect_allow(void);

/* For the SIGURG handler, with each signal of cede's. True if it must do no more. */
bool inspect_on_signal(struct task *task, void *context);

/* A plain thread that waits. */
struct stuck_thread {
    LIST_ENTRY(stuck_thread) link;
    struct wait *wait; /* null if the wait may end by itself */
    int tid;
};

void deadlock_add_thread(struct stuck_thread *record, struct wait *wait);
void deadlock_remove_thread(struct stuck_thread *record);

/* For sysmon, after each look. Returns when to look again if the runtime stays idle. */
int64_t deadlock_check(bool busy, int64_t now);

/* For the spawner. */
void deadlock_report_if_found(void);
