#include "core/base/trimmer.h"

#include "core/base/chores.h"

void trimmer_call(struct trimmer *trimmer)
{
    if (!load_relaxed(trimmer->called) && !atomic_exchange(&trimmer->called, true)) chores_wake();
}

int64_t trimmer_run(struct trimmer *trimmer, int64_t now, bool (*trim_some)(void), bool (*begin_period)(void))
{
    if (now < trimmer->period_end) return trimmer->period_end;
    if (!atomic_load(&trimmer->called)) return CEDE_FOREVER;
    if (trim_some()) return now; /* the spawner has threads to see to in between */

    atomic_store(&trimmer->called, false);
    if (begin_period()) atomic_store(&trimmer->called, true);
    if (!atomic_load(&trimmer->called)) return CEDE_FOREVER;
    trimmer->period_end = now + TRIM_PERIOD;
    return trimmer->period_end;
}
