/* How many Ps there are: the user's choice, or else what the affinity and the cgroup's limit allow. */
#pragma once

#include "core/base/base.h"

void maxprocs_init(void);

/* Reads the affinity and the limit again, if it is time. Sysmon only, so an idle process is never woken for it. */
void maxprocs_follow(int64_t now);

/* A CEDE_PROCS_FROM_ value. */
int maxprocs_source(void);
