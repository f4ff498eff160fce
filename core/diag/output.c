#include "core/diag/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/base/sanitizers.h"
#include "platform/file.h"

enum { LONGEST_PRINT = 1024 };

/* A non-blocking fd gets this long to make room, each time that it is full. */
#define FULL_FOR_MAX (2 * CEDE_SEC)

int output_write(int fd, const char *text, size_t length)
{
    struct iovec rest = {(void *)text, length};
    for (int64_t give_up_at = 0; rest.iov_len;) {
        ssize_t written = os_file_transfer(fd, &(struct transfer){true, &rest, 1}, true);
        if (written > 0) {
            rest = (struct iovec){(char *)rest.iov_base + written, rest.iov_len - (size_t)written};
            give_up_at = 0;
        } else if (written == -EAGAIN && (!give_up_at || os_now() < give_up_at)) {
            if (!give_up_at) give_up_at = os_now() + FULL_FOR_MAX;
            thread_pause(CEDE_MS);
        } else if (written != -EINTR) {
            return written ? (int)written : -EIO;
        }
    }
    return 0;
}

void output_flush(struct output *out)
{
    if (!out->error) out->error = output_write(out->fd, out->buffer, out->length);
    out->length = 0;
}

void output_print(struct output *out, const char *format, ...)
{
    if (sizeof out->buffer - out->length < LONGEST_PRINT) output_flush(out);
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out->buffer + out->length, LONGEST_PRINT, format, args);
    va_end(args);
    out->length += (size_t)min64(max64(length, 0), LONGEST_PRINT - 1);
}

void output_task(struct output *out, uint64_t id, const char *name)
{
    char shown[NAME_SHOWN];
    name_show(shown, name);
    output_print(out, *shown ? "task %lu \"%s\"" : "task %lu", id, shown);
}

void output_duration(struct output *out, int64_t ns)
{
    int64_t ms = max64(ns, 0) / CEDE_MS;
    if (ms < 10000)
        output_print(out, "%ld ms", ms);
    else
        output_print(out, "%ld s", ms / 1000);
}

/* The length of the character that starts here, or 0 if it may not be shown as it is. */
static size_t harmless_length(const unsigned char *text)
{
    if (*text < 0x80) return *text >= ' ' && *text != 0x7f && *text != '"' && *text != '\\';
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000}; /* below 0xa0 lie more controls */
    size_t length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t point = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    bool is_character = point >= least[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
    bool reshapes_lines = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return is_character && !reshapes_lines ? length : 0;
}

void name_show(char shown[NAME_SHOWN], const char *name)
{
    char kept[NAME_KEPT + 1];
    name_keep(kept, name);
    for (const unsigned char *text = (const unsigned char *)kept; *text;) {
        size_t length = harmless_length(text);
        if (length)
            shown = mempcpy(shown, text, length);
        else
            shown += snprintf(shown, sizeof "\\xff", "\\x%02x", *text);
        text += length ? length : 1;
    }
    *shown = 0;
}
