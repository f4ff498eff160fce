#include "core/sync/inherit.h"

#include <stdlib.h>

#include "core/base/settings.h"
#include "core/sched/enter.h"

/* The starter may free its locale at once, so the task gets a copy. */
static struct inheritance *inheritance_new(const struct task_spec *spec, signal_mask mask, locale_t locale)
{
    struct inheritance *inheritance = malloc(sizeof *inheritance);
    if (!inheritance) return NULL;
    *inheritance = (struct inheritance){spec->fn, spec->arg, mask, NULL};
    if (locale == LC_GLOBAL_LOCALE || (inheritance->locale = duplocale(locale))) return inheritance;
    free(inheritance);
    return NULL;
}

int inheritance_attach(struct task_spec *spec, signal_mask mask)
{
    mask &= ~SIGNALS_OF_THE_RUNTIME;
    locale_t locale = process_counts_locks ? uselocale(NULL) : LC_GLOBAL_LOCALE;
    if (mask == sched.task_mask && locale == LC_GLOBAL_LOCALE && !settings.check_thread_state) return 0;
    struct inheritance *inheritance;
    KEEPING_ERRNO(inheritance = inheritance_new(spec, mask, locale));
    if (!inheritance) return -ENOMEM;
    spec->fn = task_with_inheritance;
    spec->arg = inheritance;
    return 0;
}

void inheritance_discard(const struct task_spec *spec)
{
    if (spec->fn != task_with_inheritance) return;
    struct inheritance *inheritance = spec->arg;
    if (inheritance->locale) KEEPING_ERRNO(freelocale(inheritance->locale));
    KEEPING_ERRNO(free(inheritance));
}

static void free_locale(void *locale)
{
    if (uselocale(NULL) == locale) uselocale(LC_GLOBAL_LOCALE);
    freelocale(locale);
}

void inheritance_take(struct task *self)
{
    static cede_local inherited_locale = {.destroy = free_locale};
    struct fiber *fiber = self->fiber;
    struct inheritance *inheritance = fiber->arg;
    fiber->fn = inheritance->fn;
    fiber->arg = inheritance->arg;
    task_begin_with_mask(self, inheritance->mask);
    runtime_leave(self);
    if (inheritance->locale) {
        uselocale(inheritance->locale);
        (void)cede_local_set(&inherited_locale, inheritance->locale); /* out of memory, the copy is never freed */
    }
    free(inheritance);
    if (settings.check_thread_state) thread_state_begin_check(self);
    runtime_enter(false);
}

SCANS_STACKS cede_fn *inheritance_peek_function(struct task *task)
{
    cede_fn *fn = load_racy(task->fn);
    struct inheritance *inheritance = load_racy(task->arg);
    bool can_peek = fn == task_with_inheritance && os_is_readable((uintptr_t)inheritance);
    return can_peek ? load_racy(inheritance->fn) : fn;
}
