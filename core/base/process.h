/* What every layer may need to know of the process. */
#pragma once

#include "core/base/base.h"

/* Whether this is the child of a fork, which has none of the runtime's threads. */
extern HIDDEN bool process_is_forked;

/* The time of sysmon's last tick. While a P is busy, it is about a millisecond old at most. */
extern HIDDEN _Atomic int64_t coarse_now;
