#include <stdarg.h>
#include <stdio.h>

#include "core/sched/sched.h"

static struct posted_line *_Atomic posted;

void report_post(struct posted_line *line, const char *format, ...)
{
    if (atomic_flag_test_and_set(&line->taken)) return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line->text, sizeof line->text, format, args);
    va_end(args);
    line->next = PEEK(posted);
    while (!atomic_compare_exchange_weak(&posted, &line->next, line)) {
    }
    spawner_wake();
}

/* At exit too, for a line that the spawner has not come to. */
__attribute__((destructor)) void report_write_posted(void)
{
    if (sched.forked) return;
    for (struct posted_line *line = atomic_exchange(&posted, NULL); line; line = line->next) report("%s", line->text);
}
