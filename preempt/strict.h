/* Strict mode, which is on in debug builds. Under the scheduler's lock, sysmon aborts if a task waits while a P is
 * idle and nobody is on the way to it. */
#pragma once

void strict_check(void);
