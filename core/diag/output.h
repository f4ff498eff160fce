/* Buffered text for reports, with no lock and no allocation. After a failed write the rest is dropped. */
#pragma once

#include "core/base/base.h"

struct output {
    int fd;
    int error;
    size_t length;
    char buffer[8192];
};

/* A name is cut to this many bytes, and may take four times as many when shown. */
enum { NAME_KEPT = 63, NAME_SHOWN = 4 * NAME_KEPT + 1 };

void output_print(struct output *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_flush(struct output *out);

/* Writes `task 7 "name"`. */
void output_task(struct output *out, uint64_t id, const char *name);

void output_duration(struct output *out, int64_t ns);

/* Copies the start of a name, which may be null. */
void name_keep(char kept[NAME_KEPT + 1], const char *name);

/* The same, safe to show: a quote, a backslash, a control character or a byte that is not UTF-8 becomes \xNN. */
void name_show(char shown[NAME_SHOWN], const char *name);
