/* How an M waits for a P. */
#pragma once

#include "core/sched/m.h"

/* With two, one is left when the other goes off to run a task. */
enum { POLLERS_MAX = 2 };

/* For an M whose task is queued with it. Drops the scheduler's lock, and sleeps until the M has been given a P. */
void m_await_resumption(struct m *m);

/* Waits as a free M, with every signal blocked, until it has a P. False if the thread should end instead. */
bool m_await_p(struct m *m);
