/* Input: the text of /proc/self/cgroup, of /proc/self/mountinfo, and of each further file in the order in which they
 * are opened. The program is linked with --wrap=open, so no path that the input makes up is ever opened. */
#include "platform/cgroup.h"

#include <limits.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

static struct input files;

static int lowest_free_fd(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

int __wrap_open(const char *path, int flags, ...)
{
    (void)flags;
    REQUIRE(strlen(path) < PATH_MAX && strncmp(path, "/tree/", strlen("/tree/")) == 0);
    struct input text = take_field(&files);
    if (text.next == text.end) return -1;
    int fd = memfd_create("file", 0);
    REQUIRE(pwrite(fd, text.next, (size_t)(text.end - text.next), 0) == text.end - text.next);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    files = input_of(data, size);
    int free_fd = lowest_free_fd();
    struct cgroup_cpu cpu = cgroup_read_cpu("/tree");
    REQUIRE(isfinite(cpu.limit) && cpu.limit >= 0 && cpu.throttled_ns >= 0);
    REQUIRE(cpu.limit > 0 || (!cpu.throttled_periods && !cpu.throttled_ns));
    REQUIRE(lowest_free_fd() == free_fd);
    return 0;
}
