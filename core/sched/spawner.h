/* The spawner creates every M, and does the other chores. */
#pragma once

#include "core/base/base.h"

int spawner_start(size_t tls_size);

/* Has it create a thread of the runtime's that runs `main` for ever. Only one such thread may be asked for. */
void spawner_request_helper(void *(*main)(void *));
bool spawner_has_helper(void);

/* Its thread's id, once it runs. */
int spawner_thread(void);

/* Under the scheduler's lock: whether more Ms are wanted, and it has not been told. */
bool spawner_must_be_woken(void);
