#include "tests/text.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

int count_occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; *text && (text = strstr(text, part)); text++) count++;
    return count;
}

bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

void check_contains(const char *text, const char *part, bool is_expected, const char *file, int line)
{
    if ((count_occurrences(text, part) > 0) == is_expected) return;
    print_error("ERROR: \"%s\" is %sin:\n%s\n", part, is_expected ? "not " : "", text);
    _fail(file, line);
}

void check_matches(const char *text, const char *pattern, const char *file, int line)
{
    if (matches(text, pattern)) return;
    print_error("ERROR: /%s/ is not in:\n%s\n", pattern, text);
    _fail(file, line);
}

double number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    const char *start = found ? found + strlen(label) : "";
    char *end;
    double number = strtod(start, &end);
    if (end == start) fail_msg("no number follows %s in:\n%s", label, text);
    return number;
}
