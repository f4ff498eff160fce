#include "core/base/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/platform.h"

static void report_line(const char *format, va_list args)
{
    char line[512] = "cede: ";
    size_t length = strlen(line);
    (void)vsnprintf(line + length, sizeof line - length - 1, format, args);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ' || line[length] == '\x7f') line[length] = '?';
    line[length++] = '\n';
    os_write_stderr(line, length);
}

void report(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report_line(format, args);
    va_end(args);
}

void report_fatal(const char *format, ...)
{
#ifdef CEDE_CHECKED
    os_forbid_system_calls(false);
#endif
    va_list args;
    va_start(args, format);
    report_line(format, args);
    va_end(args);
    abort();
}
