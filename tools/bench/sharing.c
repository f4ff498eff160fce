/* How much work tasks that never wait get done, and how evenly. */
#include "hogs.h"
#include "side.h"

/* work [SPINNERS]: by default one per P, which need no preempting. */
static void work(void)
{
    hogs_measure(argument(1, side_procs()), hog_spin, side_start);
}

/* allocate [TASKS] */
static void allocate(void)
{
    hogs_measure(argument(1, 8), hog_allocate, side_start);
}

const struct workload sharing_workloads[] = {
    {"work", work},
    {"allocate", allocate},
    {NULL, NULL},
};
