/* Calls whose failure ends the program. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"

void fail_with(int error, const char *what)
{
    errx(1, "%s: %s", what, strerror(error));
}

void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) fail_with(ENOMEM, "calloc");
    return memory;
}

void sleep_thread(int64_t ns)
{
    struct timespec length = {.tv_sec = ns / (1000 * MS), .tv_nsec = ns % (1000 * MS)};
    if (nanosleep(&length, NULL) != 0) fail_with(errno, "nanosleep");
}
