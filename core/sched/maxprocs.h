/* How many Ps there are: the user's choice, or else what the affinity and the cgroup's limit allow. */
#pragma once

#include "core/base/base.h"
#include "platform/cgroup.h"

void maxprocs_init(void);

/* Reads the affinity and the limit again, if it is time. Sysmon only, so an idle process is never woken for it. */
void maxprocs_follow(int64_t now);

/* A CEDE_PROCS_FROM_ value. */
int maxprocs_source(void);

/* Where the cgroup can no longer be found, as after a chroot, it has the last limit that was known. */
struct cgroup_cpu maxprocs_read_cgroup(void);
