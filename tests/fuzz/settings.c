/* Input: the value of each variable in turn. */
#include "core/base/settings.h"

#include "cede.h"
#include "platform/platform.h"
#include "tests/fuzz/fuzz.h"

/* Takes the place of the platform's, to check each report. */
void os_write_stderr(const char *text, size_t length)
{
    REQUIRE(strncmp(text, "cede: CEDE_", strlen("cede: CEDE_")) == 0);
    REQUIRE(memchr(text, '\n', length) == text + length - 1);
    REQUIRE(memmem(text, length, "using the default\n", 18) || memmem(text, length, "ignoring it\n", 12));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"CEDE_MAXPROCS", "CEDE_SLICE", "CEDE_STACK", "CEDE_MAXTHREADS", "CEDE_DEBUG"};
    enum { COUNT = sizeof names / sizeof *names };
    struct input input = input_of(data, size);
    char *entries[COUNT];
    for (int i = 0; i < COUNT; i++) {
        char *value = take_string(&input);
        REQUIRE(asprintf(&entries[i], "%s=%s", names[i], value) > 0);
        putenv(entries[i]); /* setenv would keep every value for ever */
        free(value);
    }

    struct settings defaults = settings;
    settings_load();
    REQUIRE(settings.procs >= 0 && settings.procs <= CEDE_MAX_PROCS);
    REQUIRE(settings.slice >= 50 * CEDE_US && settings.slice <= 3600 * CEDE_SEC);
    REQUIRE(settings.stack_size > 0 && settings.stack_size <= STACK_SIZE_MAX);
    REQUIRE(settings.max_threads > 0 && settings.max_threads <= 1000000);
    settings = defaults;

    for (int i = 0; i < COUNT; i++) {
        unsetenv(names[i]);
        free(entries[i]);
    }
    return 0;
}
