#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/chores.h"
#include "core/base/process.h"
#include "core/base/report_post.h"
#include "core/base/sanitizers.h"
#include "platform/file.h"

static struct posted_line *_Atomic posted;

static void push(struct posted_line *line)
{
    line->next = load_relaxed(posted);
    while (!atomic_compare_exchange_weak(&posted, &line->next, line)) {
    }
}

void report_post(struct posted_line *line, const char *format, ...)
{
    if (atomic_flag_test_and_set(&line->taken)) return;
    va_list args;
    va_start(args, format);
    UNSEEN_BY_TSAN((void)vsnprintf(line->text, sizeof line->text, format, args)); /* which does not see push */
    va_end(args);
    push(line);
    chores_wake();
}

bool report_write_posted(void)
{
    for (struct posted_line *line = atomic_exchange(&posted, NULL), *next; line; line = next) {
        next = line->next;
        /* A spawner that waited for a full pipe would create no thread. */
        if (os_poll_now(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1))
            report("%s", line->text);
        else
            push(line);
    }
    return !load_relaxed(posted);
}

/* For a line that the spawner has not come to. */
__attribute__((destructor)) static void write_at_exit(void)
{
    if (!process_is_forked) report_write_posted();
}
