#include "tests/reports.h"

#include <string.h>
#include <unistd.h>

#include "tests/support.h"

static int count_reports(const char *part)
{
    char text[8192] = "", *rest;
    assert_true(pread(STDERR_FILENO, text, sizeof text - 1, 0) >= 0);
    int count = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        count += strstr(line, "cede: ") == line && strstr(line, part);
    return count;
}

void expect_one_report(const char *part)
{
    EVENTUALLY(count_reports(part) > 0);
    assert_int_equal(count_reports(part), 1);
}
