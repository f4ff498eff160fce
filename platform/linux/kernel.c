#include "platform/kernel.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/utsname.h>

/* gVisor's release is made up, and is raised now and then. Its version is the same in all of them so far. */
#define GVISOR_VERSION "#1 SMP Sun Jan 10 15:06:54 PST 2016"

enum kernel_kind kernel_kind_of(const char *release, const char *version)
{
    if (strstr(release, "gvisor") || strcmp(version, GVISOR_VERSION) == 0) return KERNEL_GVISOR;
    bool is_a_number = *release >= '0' && *release <= '9';
    return is_a_number && strverscmp(release, FIRST_CURRENT_KERNEL) >= 0 ? KERNEL_CURRENT : KERNEL_OLD;
}

enum kernel_kind os_kernel_kind(void)
{
    static _Atomic enum kernel_kind known;
    enum kernel_kind kind = atomic_load_explicit(&known, memory_order_relaxed);
    if (kind) return kind;
    struct utsname names = {0};
    uname(&names);
    kind = kernel_kind_of(names.release, names.version);
    atomic_store_explicit(&known, kind, memory_order_relaxed);
    return kind;
}

const char *os_kernel_name(void)
{
    return os_kernel_kind() == KERNEL_GVISOR ? "gVisor" : "Linux before " FIRST_CURRENT_KERNEL;
}
