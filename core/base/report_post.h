/* Lines for stderr from code that may not block. The spawner writes them. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct posted_line {
    atomic_flag taken;
    struct posted_line *next;
    char text[160];
};

/* Leaves the line for the spawner to write, unless it has been posted before. */
void report_post(struct posted_line *line, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Writes as many as stderr has room for. False if some are left. */
bool report_write_posted(void);

/* Reports only the first time that this line of code is reached. It never blocks, so it may be used under a lock, by
 * sysmon and by the handler. */
#define REPORT_ONCE(...)                                                                                               \
    do {                                                                                                               \
        static struct posted_line posted = {.taken = ATOMIC_FLAG_INIT};                                                \
        report_post(&posted, __VA_ARGS__);                                                                             \
    } while (0)
