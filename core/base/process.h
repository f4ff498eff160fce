/* What every layer may need to know of the process. */
#pragma once

#include "core/base/base.h"

/* Whether this is the child of a fork, which has none of the runtime's threads. */
extern HIDDEN bool process_is_forked;

/* The time of sysmon's last tick. While a P is busy, it is about a millisecond old at most. */
extern HIDDEN _Atomic int64_t coarse_now;

/* Whether cede's definitions of the C library's lock calls take effect, so that a fiber's locks_held is true. It is set
 * before the first task starts. See core/sched/interpose.h. */
extern HIDDEN bool process_counts_locks;
