/* Buffered text for reports, with no lock and no allocation. After a failed write the rest is dropped. */
#pragma once

#include "core/base/base.h"
#include "core/base/name.h"

struct output {
    int fd;
    int error;
    size_t length;
    char buffer[8192];
};

/* A byte of a name may take four when it is shown. */
enum { NAME_SHOWN = 4 * NAME_KEPT + 1 };

void output_print(struct output *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_flush(struct output *out);

/* Unbuffered. Returns 0, or the error of a write. */
int output_write(int fd, const char *text, size_t length);

/* Writes `task 7 "name"`. */
void output_task(struct output *out, uint64_t id, const char *name);

void output_duration(struct output *out, int64_t ns);

/* As name_keep, but safe to show: a quote, a backslash, a control character or a byte that is not UTF-8 becomes \xNN.
 */
void name_show(char shown[NAME_SHOWN], const char *name);
