#include "without.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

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

long filter_system_call(int number, int argument, uint32_t value, uint32_t action, unsigned flags)
{
    bool always = argument == ANY_ARGUMENTS;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + (always ? 0 : argument) * sizeof(uint64_t)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, !always),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -1;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

static void go_without(const char *feature)
{
    bool known = false;
    for (const struct refusal *refusal = refusals; refusal < refusals + sizeof refusals / sizeof *refusals; refusal++) {
        if (strcmp(feature, "all") != 0 && strcmp(feature, refusal->feature) != 0) continue;
        if (filter_system_call(refusal->number, refusal->argument, refusal->value, SECCOMP_RET_ERRNO | refusal->error,
                               SECCOMP_FILTER_FLAG_TSYNC) != 0)
            err(2, "--without needs seccomp filters");
        known = true;
    }
    if (!known) errx(2, "--without takes all, or a feature named in %s; not \"%s\"", __FILE__, feature);
}

void heed_option_without(int argc, char **argv)
{
    if (argc < 3 || strcmp(argv[1], "--without") != 0) return;
    go_without(argv[2]);
    argv[2] = argv[0];
    execv("/proc/self/exe", argv + 2); /* the library probes some features as it is loaded */
    err(1, "execv");
}
