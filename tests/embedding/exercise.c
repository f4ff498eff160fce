#include <cede.h>
#include <stdatomic.h>

#include "tests/embedding/embedding.h"

enum { PREEMPTIONS = 3 };

static void spin(void *stop)
{
    while (!atomic_load((atomic_bool *)stop)) continue;
}

void exercise_cede(void *unused)
{
    (void)unused;
    atomic_bool stop = false;
    cede_wg spinners = {0};
    cede_stats before, now;
    cede_read_stats(&before);
    for (int i = 0; i < 2 * cede_maxprocs(0); i++)
        CHECK(cede_wg_go_with(&spinners, spin, &stop, &(cede_opts){.movable = i % 2}) == 0);
    do {
        cede_sleep(CEDE_MS);
        cede_read_stats(&now);
    } while (now.kept_thread < before.kept_thread + PREEMPTIONS || now.switched < before.switched + PREEMPTIONS);
    stop = true;
    CHECK(cede_wg_wait(&spinners, CEDE_FOREVER) == 0);
}
