/* A plugin that leaves a task running. */
#include <cede.h>
#include <stdatomic.h>

#include "tests/embedding/embedding.h"

static void tick(void *ticks)
{
    for (;; ++*(atomic_int *)ticks) exercise_cede(NULL);
}

void start_ticking(atomic_int *ticks)
{
    CHECK(cede_go(tick, ticks) == 0);
}
