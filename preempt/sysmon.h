/* The system monitor. core/sched/preemption.h has the rest of its calls. */
#pragma once

#include "core/base/timerfd.h"

/* Expires when its next tick is due. */
extern struct timerfd sysmon_timerfd;
