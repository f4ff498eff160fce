/* Which kernel this is, as far as signals go. No call shows how one would be delivered, short of taking the risk, so
 * this goes by uname. The rules of platform.h hold. */
#pragma once

enum kernel_kind {
    KERNEL_CURRENT = 1,
    /* It raises a CPU timer's signal from the tick itself, so that can cut a system call short. */
    KERNEL_OLD,
    /* So does gVisor. It may also keep a frame's floating-point state to itself, and then frame_divert cannot work. */
    KERNEL_GVISOR,
};

enum kernel_kind os_kernel_kind(void);

/* For messages about a kernel that is not KERNEL_CURRENT. */
const char *os_kernel_name(void);

/* The kind for any two such fields of uname. */
enum kernel_kind kernel_kind_of(const char *release, const char *version);

/* The first release that is KERNEL_CURRENT: it has CONFIG_POSIX_CPU_TIMERS_TASK_WORK for this CPU. */
#if defined(__aarch64__)
#define FIRST_CURRENT_KERNEL "5.16"
#else
#define FIRST_CURRENT_KERNEL "5.9"
#endif
