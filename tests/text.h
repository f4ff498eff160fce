/* Looking into what a program or the runtime printed. */
#pragma once

#include "tests/runner.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How often `part` occurs in `text`. */
int count_occurrences(const char *text, const char *part);

/* Whether the text matches the extended regular expression, in which ^ and $ match at each line and . at none. */
bool matches(const char *text, const char *pattern);

#define assert_contains(text, part) check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_contains(text, part, false, __FILE__, __LINE__)
#define assert_matches(text, pattern) check_matches(text, pattern, __FILE__, __LINE__)

/* Functions, so that the text is evaluated once, and a C++ temporary outlives the check. */
void check_contains(const char *text, const char *part, bool is_expected, const char *file, int line);
void check_matches(const char *text, const char *pattern, const char *file, int line);

/* The number that follows the first `label` in `text`. Fails the case if there is none. */
double number_after(const char *text, const char *label);

#ifdef __cplusplus
}
#endif
