/* A report reads the stacks of other tasks, and the spawner unmaps stacks. One of them goes on at a time. */
#pragma once

#include "core/base/base.h"

/* After `give_up_at` the reader goes ahead regardless: whoever is in its way may never run again. */
void stacks_begin_reading(int64_t give_up_at);
void stacks_end_reading(void);

bool stacks_try_exclude_readers(void);
void stacks_admit_readers(void);
