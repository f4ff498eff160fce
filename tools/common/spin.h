/* Computing for a known CPU time without a clock or a call. Nothing here uses cede. */
#ifndef CEDE_TOOLS_SPIN_H
#define CEDE_TOOLS_SPIN_H

#include <stdatomic.h>
#include <stdint.h>

#define SPIN_FOR_EVER INT64_MAX

/* Times the loop. Call it once before the others, while the process is quiet. */
void spin_calibrate(void);

/* Computes for this much CPU time, and counts its rounds in *rounds, which nobody else may write meanwhile. Every
 * caller runs the same machine code, so their counts compare. */
void spin_counting(_Atomic uint64_t *rounds, int64_t cpu_time);

void spin_for(int64_t cpu_time);

/* The CPU time that so many rounds take. */
int64_t spin_cpu_time(uint64_t rounds);

#endif
