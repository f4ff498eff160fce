/* The CPU limit of the process's cgroup. These calls allocate nothing, use no stdio stream and leave errno alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cgroup_cpu {
    double limit;  /* the tightest on the way to the root, in CPUs; 0 for none */
    bool is_known; /* false where /proc/self cannot be read */
    uint64_t throttled_periods;
    int64_t throttled_ns; /* both of the cgroup that sets the limit */
};

/* Reads the limit as it stands now. `root` goes in front of every path: "" outside tests. */
struct cgroup_cpu cgroup_read_cpu(const char *root);
