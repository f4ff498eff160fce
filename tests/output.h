/* Reads figures out of what a program printed. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "tests/runner.h"

/* The number that follows the first `label` in `text`. Fails the case if there is none. */
static inline double number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    const char *start = found ? found + strlen(label) : "";
    char *end;
    double number = strtod(start, &end);
    if (end == start) fail_msg("no number follows %s in:\n%s", label, text);
    return number;
}
