/* The timers and fds that a P sees to itself, between tasks. That is cheaper than having an M woken for them. */
#pragma once

#include "core/sched/p.h"

void p_fire_timers(struct p *p, int64_t now);

/* Says whether it woke a task. */
bool p_poll(struct p *p);
