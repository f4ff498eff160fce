/* Code that was written with no thought of cede, and is built with the flags of cede.pc. */
#pragma once

#include <stdint.h>

/* Sets errno to `value`, calls meanwhile(arg), and returns what errno then holds. */
int flagged_errno_after(int value, void (*meanwhile)(uint64_t *), uint64_t *arg);

/* Writes to the far end of a 600K local array. */
void flagged_large_frame(void *unused);
