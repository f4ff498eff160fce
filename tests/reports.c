#include "tests/reports.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support.h"

char *text_of(int fd)
{
    struct stat file;
    assert_int_equal(fstat(fd, &file), 0);
    char *text = calloc((size_t)file.st_size + 1, 1);
    assert_int_equal(pread(fd, text, (size_t)file.st_size, 0), file.st_size);
    return text;
}

void await_stderr(const char *pattern)
{
    for (int64_t give_up_at = patient_deadline();; cede_sleep(2 * CEDE_MS)) {
        char *text = text_of(STDERR_FILENO);
        bool found = matches(text, pattern);
        free(text);
        if (found) return;
        if (cede_now() > give_up_at) fail_msg("/%s/ never came", pattern);
    }
}

char *dump_now(void)
{
    int fd = memfd_create("dump", MFD_CLOEXEC);
    assert_int_equal(cede_dump(fd), 0);
    char *text = text_of(fd);
    close(fd);
    return text;
}

char *entry_of(const char *text, const char *part)
{
    assert_contains(text, part);
    const char *start = strstr(text, part), *end = strstr(start, "\n\n");
    while (start > text && start[-1] != '\n') start--;
    return end ? strndup(start, (size_t)(end + 1 - start)) : strdup(start);
}

static int count_reports(const char *part)
{
    char *text = text_of(STDERR_FILENO), *rest;
    int count = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        count += strstr(line, "cede: ") == line && strstr(line, part);
    free(text);
    return count;
}

void expect_one_report(const char *part)
{
    EVENTUALLY(count_reports(part) > 0);
    assert_int_equal(count_reports(part), 1);
}
