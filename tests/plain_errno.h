/* Code that was written with no thought of cede: its file does not include cede.h. */
#pragma once

#include <stdint.h>

/* Sets errno to `value`, calls meanwhile(arg), and returns what errno then holds. */
int plain_errno_after(int value, void (*meanwhile)(uint64_t *), uint64_t *arg);
