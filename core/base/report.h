/* Lines on stderr. They take no lock and allocate nothing, so they can be written while a queued thread holds
 * stdio's or malloc's lock. Each starts with "cede: "; a control character in it is shown as '?'. */
#pragma once

#include <stdatomic.h>

void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void report_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

struct posted_line {
    atomic_flag taken;
    struct posted_line *next;
    char text[160];
};

/* Leaves the line for the spawner to write, unless it has been posted before. */
void report_post(struct posted_line *line, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

void report_write_posted(void);

/* Reports only the first time that this line of code is reached. It never blocks, so it may be used under any lock, by
 * sysmon and by the handler. */
#define REPORT_ONCE(...)                                                                                               \
    do {                                                                                                               \
        static struct posted_line posted = {.taken = ATOMIC_FLAG_INIT};                                                \
        report_post(&posted, __VA_ARGS__);                                                                             \
    } while (0)
