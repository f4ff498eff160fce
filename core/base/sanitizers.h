/* What cede tells the sanitizer that a program runs under: ASan, LSan, TSan or Valgrind. The library is not
 * instrumented and links with none of them. Under one, every switch goes through the scheduler, and each task gets a
 * clean stack. */
#pragma once

#include "core/base/base.h"

/* For a build of the library itself with ASan: the function reads between the variables of other frames. */
#define SCANS_STACKS __attribute__((no_sanitize_address))

enum sanitizer { SANITIZER_ADDRESS = 1, SANITIZER_LEAK = 2, SANITIZER_THREAD = 4, SANITIZER_VALGRIND = 8 };

/* Those that are present; set before the first task. */
extern HIDDEN uint8_t sanitizers;

void sanitizers_find(void);

/* TSan hands a handler a copy of the context, and late; Valgrind cannot return through a copied frame. */
static inline bool sanitizers_forbid_signals(void)
{
    return sanitizers & (SANITIZER_THREAD | SANITIZER_VALGRIND);
}

/* TSan sees the runtime's calls of memcpy, but not the locks around them; Valgrind sees a dump read unset words of
 * stacks. Pairs nest. Under Valgrind the task must keep its thread in between. */
void sanitizers_ignore_begin(void);
void sanitizers_ignore_end(void);

/* ---- Stacks and switches; only if there is a sanitizer ---- */

/* What the sanitizers know a fiber, or an M's scheduler, by. */
struct sanitizer_context {
    void *fake_stack; /* ASan's, while it is suspended */
    void *race_state; /* TSan's */
    uintptr_t stack_id;
};

/* Memory of cede's own that may hold the only pointer to a block of the program's. */
void sanitizers_add_roots(void *start, size_t size);
void sanitizers_remove_roots(void *start, size_t size);

/* ---- Order, for TSan. A key is any address, and is never read. ---- */

// NOLINTBEGIN(bugprone-reserved-identifier)
void __tsan_acquire(void *key) __attribute__((weak));
void __tsan_release(void *key) __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier)

#define RACES_ARE_CHECKED UNLIKELY(__tsan_acquire)

/* For filling reused memory of the runtime's, which the compiler may do with memset or memcpy. */
#define UNSEEN_BY_TSAN(...)                                                                                            \
    do {                                                                                                               \
        if (RACES_ARE_CHECKED) sanitizers_ignore_begin();                                                              \
        __VA_ARGS__;                                                                                                   \
        if (RACES_ARE_CHECKED) sanitizers_ignore_end();                                                                \
    } while (0)

/* What the caller has done so far happens before whatever follows a later order_acquire of the key. */
static inline void order_release(void *key)
{
    if (RACES_ARE_CHECKED) __tsan_release(key);
}

static inline void order_acquire(void *key)
{
    if (RACES_ARE_CHECKED) __tsan_acquire(key);
}
