#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Throws through several frames, and waits on the way. Says whether it caught what it threw. */
bool throw_and_catch(void);

#ifdef __cplusplus
}
#endif
