#include "tests/scenes.h"

#include <regex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_int arrivals;

void start_named(const char *name, cede_fn *fn, void *arg)
{
    assert_int_equal(cede_go_with(fn, arg, &(cede_opts){.name = name, .movable = test_movable}), 0);
}

void run_named(const char *name, cede_fn *fn, void *arg)
{
    cede_wg task = {0};
    assert_int_equal(cede_wg_go_with(&task, fn, arg, &(cede_opts){.name = name, .movable = test_movable}), 0);
    assert_int_equal(cede_wg_wait(&task, CEDE_FOREVER), 0);
}

NAMED void spin_for_ever(void *unused)
{
    (void)unused;
    atomic_fetch_add(&arrivals, 1);
    for (volatile unsigned rounds = 0;;) rounds++;
}

void spin_in_section(void *unused)
{
    cede_preempt_off();
    spin_for_ever(unused);
}

NAMED void yield_for_ever(void *unused)
{
    (void)unused;
    for (arrive();;) cede_yield();
}

NAMED void park_for_ever(void *unused)
{
    (void)unused;
    cede_wg never = {0};
    cede_wg_add(&never, 1);
    arrive();
    cede_wg_wait(&never, CEDE_FOREVER);
    abort();
}

void arrive(void)
{
    atomic_fetch_add(&arrivals, 1);
}

void await_arrivals(int count)
{
    EVENTUALLY(arrivals >= count);
}

struct child play(void (*scene)(void *), void *arg, const char *env)
{
    return child_call(scene, arg, (struct child_options){.env = env});
}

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

bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

void assert_died_by(const struct child *child, int signal)
{
    if (child->signal != signal)
        fail_msg("signal %d, status %d, not signal %d:\n%s%s", child->signal, child->exit_code, signal, child->out,
                 child->err);
}
