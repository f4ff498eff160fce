/* For the benchmark alone: how much of the CPU time is spent under process-wide locks. It prints that at exit. */
#include "core/base/lock.h"

#ifdef CEDE_TIME_LOCKS

#include <stdio.h>
#include <time.h>

/* A longer hold counts as this long, since the kernel has then most likely given the holder's CPU to another thread. */
#define LONGEST_HOLD (50 * CEDE_US)

/* Null for the locks of one P, M, object or tree of groups. */
static const char *const process_wide[RANKS] = {
    [RANK_START] = "start",     [RANK_PLAIN_WAITERS] = "waiters", [RANK_PLAIN_TASKS] = "plain",
    [RANK_SCHED] = "scheduler", [RANK_PACKER] = "packer",         [RANK_POOL] = "pools",
    [RANK_LEAF] = "leaves",
};

static struct {
    _Atomic int64_t time, holds;
} OWN_CACHE_LINE totals[RANKS];

static _Thread_local struct {
    unsigned depth;
    int64_t since;
} held __attribute__((tls_model("initial-exec")));

static int64_t began_at;

NOINLINE void lock_note_acquired(struct lock *lock, enum lock_rank rank)
{
    lock->rank = rank;
    if (process_wide[rank] && !held.depth++) held.since = os_now();
}

NOINLINE void lock_note_released(struct lock *lock)
{
    if (!process_wide[lock->rank] || --held.depth) return;
    int64_t time = min64(os_now() - held.since, LONGEST_HOLD);
    totals[lock->rank].time += time;
    totals[lock->rank].holds++;
}

static double cost_of_reading_the_clock(void)
{
    enum { ROUNDS = 20, READINGS = 1000 };
    int64_t least = CEDE_FOREVER;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t began = os_now(), now = began;
        for (int i = 0; i < READINGS; i++) now = os_now();
        least = min64(least, now - began);
    }
    return (double)least / READINGS;
}

__attribute__((constructor)) static void note_beginning(void)
{
    began_at = os_now();
}

/* Of the two readings for each hold, one falls within it. */
__attribute__((destructor)) static void print_totals(void)
{
    double cpu_time = (double)clock() * CEDE_SEC / CLOCKS_PER_SEC, seconds = (double)(os_now() - began_at) / CEDE_SEC;
    double reading = cost_of_reading_the_clock(), sum = 0, most = -1;
    const char *longest = NULL;
    for (enum lock_rank rank = 0; rank < RANKS; rank++) {
        double overhead = reading * (double)totals[rank].holds, time = (double)totals[rank].time - overhead;
        cpu_time -= 2 * overhead;
        sum += time;
        if (process_wide[rank] && time > most) most = time, longest = process_wide[rank];
    }
    printf("locked_percent=%.2f longest_held=%s membarriers=%.0f cores=%.3f\n", 100 * sum / cpu_time, longest,
           (double)os_heavy_fences / seconds, cpu_time / CEDE_SEC / seconds);
}

#endif
