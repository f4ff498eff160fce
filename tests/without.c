/* Running the tests as on an older kernel, or under a container's filter. */
#include "tests/without.h"

#include <err.h>
#include <string.h>

#include "tests/filters.h"
#include "tests/support.h"

static const struct refusal {
    const char *feature;
    int number, argument;
    uint32_t value;
    int error;
} refusals[] = {
    {"membarrier", SYS_membarrier, ANY_ARGUMENTS, 0, EPERM},
    {"guard-advice", SYS_madvise, 2, ADVISE_GUARD_INSTALL, EINVAL},
    {"populate", SYS_madvise, 2, ADVISE_POPULATE_WRITE, EINVAL},
    {"bulk-advice", SYS_process_madvise, ANY_ARGUMENTS, 0, EPERM},
    {"close-range", SYS_close_range, ANY_ARGUMENTS, 0, ENOSYS},
    {"sched-setattr", SYS_sched_setattr, ANY_ARGUMENTS, 0, EPERM},
    {"quiet-write", SYS_pwritev2, 5, RWF_NOWAIT | WRITE_WITHOUT_SIGPIPE, EOPNOTSUPP},
    {"nowait-io", SYS_preadv2, ANY_ARGUMENTS, 0, EOPNOTSUPP},
    {"nowait-io", SYS_pwritev2, ANY_ARGUMENTS, 0, EOPNOTSUPP},
};

void go_without(const char *feature)
{
    bool known = false;
    for (const struct refusal *refusal = refusals; refusal < refusals + COUNT_OF(refusals); refusal++) {
        if (strcmp(feature, "all") != 0 && strcmp(feature, refusal->feature) != 0) continue;
        refuse_system_call(refusal->number, refusal->argument, refusal->value, refusal->error);
        known = true;
    }
    if (!known) errx(2, "--without takes all, or a feature named in %s; not \"%s\"", __FILE__, feature);
}
