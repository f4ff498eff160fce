/* Looking into what a program or the runtime printed. */
#pragma once

#include "tests/runner.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How often `part` occurs in `text`. */
int count_occurrences(const char *text, const char *part);

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        const char *searched = (text);                                                                                 \
        if (!count_occurrences(searched, part)) fail_msg("\"%s\" is not in:\n%s", part, searched);                     \
    } while (0)

#define assert_lacks(text, part)                                                                                       \
    do {                                                                                                               \
        const char *searched = (text);                                                                                 \
        if (count_occurrences(searched, part)) fail_msg("\"%s\" is in:\n%s", part, searched);                          \
    } while (0)

/* Whether the text matches the extended regular expression, in which ^ and $ match at each line and . at none. */
bool matches(const char *text, const char *pattern);

#define assert_matches(text, pattern)                                                                                  \
    do {                                                                                                               \
        const char *searched = (text);                                                                                 \
        if (!matches(searched, pattern)) fail_msg("/%s/ is not in:\n%s", pattern, searched);                           \
    } while (0)

/* The number that follows the first `label` in `text`. Fails the case if there is none. */
double number_after(const char *text, const char *label);

#ifdef __cplusplus
}
#endif
