/* What cede tells the checker that a program runs under: ASan, LSan, TSan or Valgrind. The library is not instrumented
 * and links with none of them. Under one, every switch goes through the scheduler, and each task gets a clean stack. */
#pragma once

#include "core/base/base.h"

struct fiber;
struct m;
struct task;

/* For a build of the library itself with ASan: the function reads between the variables of other frames. */
#define SCANS_STACKS __attribute__((no_sanitize_address))

enum checker { CHECKER_ADDRESS = 1, CHECKER_LEAK = 2, CHECKER_THREAD = 4, CHECKER_VALGRIND = 8 };

/* Those that are present; set before the first task. */
extern HIDDEN uint8_t checkers;

void checkers_find(void);

/* TSan hands a handler a copy of the context, and late; Valgrind cannot return through a copied frame. */
static inline bool checkers_forbid_signals(void)
{
    return checkers & (CHECKER_THREAD | CHECKER_VALGRIND);
}

/* TSan sees the runtime's calls of memcpy, but not the locks around them; Valgrind sees a dump read unset words of
 * stacks. Pairs nest. Under Valgrind the task must keep its thread in between. */
void checkers_ignore_begin(void);
void checkers_ignore_end(void);

/* ---- Stacks and switches; only if there is a checker ---- */

/* What the checkers know a fiber, or an M's scheduler, by. */
struct checked_context {
    void *fake_stack;  /* ASan's, while it is suspended */
    void *race_state;  /* TSan's */
    struct span stack; /* a scheduler's, as ASan has it */
    uintptr_t stack_id;
};

void checkers_thread_begins(struct m *m);

/* Memory of cede's own that may hold the only pointer to a block of the program's. */
void checkers_add_roots(void *start, size_t size);
void checkers_remove_roots(void *start, size_t size);

/* Each of the first two leaves the fiber with a clean stack and a new context. No thread may be on it. */
void checkers_add_fiber(struct fiber *fiber);
void checkers_renew_fiber(struct fiber *fiber);
void checkers_remove_fiber(struct fiber *fiber);

/* cpu_switch, from the scheduler and to it. */
void checkers_switch_to_task(struct m *m, struct fiber *fiber, void *sp);
void checkers_switch_to_scheduler(struct m *m, struct fiber *fiber, bool for_good);

/* The first thing that a task does. */
void checkers_task_begins(struct task *task);

/* ---- Order, for TSan. A key is any address, and is never read. ---- */

// NOLINTBEGIN(bugprone-reserved-identifier)
void __tsan_acquire(void *key) __attribute__((weak));
void __tsan_release(void *key) __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier)

#define RACES_ARE_CHECKED UNLIKELY(__tsan_acquire)

/* What the caller has done so far happens before whatever follows a later order_acquire of the key. */
static inline void order_release(void *key)
{
    if (RACES_ARE_CHECKED) __tsan_release(key);
}

static inline void order_acquire(void *key)
{
    if (RACES_ARE_CHECKED) __tsan_acquire(key);
}
