/* Two loops that make no calls share one P. They take turns, and between them lose almost no speed. */
#include <cede.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static struct loop {
    _Atomic uint64_t rounds, turns;
} loops[2];

static struct loop *_Atomic last_to_run;

static void count(void *arg)
{
    struct loop *self = arg;
    for (uint64_t rounds = 1;; rounds++) {
        atomic_store_explicit(&self->rounds, rounds, memory_order_relaxed);
        if (atomic_load_explicit(&last_to_run, memory_order_relaxed) == self) continue;
        last_to_run = self;
        self->turns++;
    }
}

/* Watches from the main thread, which needs no P. Returns millions of rounds a second. */
static double watch(int64_t ns)
{
    uint64_t before = loops[0].rounds + loops[1].rounds;
    int64_t start = cede_now();
    cede_sleep(ns);
    return (double)(loops[0].rounds + loops[1].rounds - before) * 1e3 / (double)(cede_now() - start);
}

int main(void)
{
    cede_maxprocs(1);
    if (cede_go(count, &loops[0]) < 0) return 1;
    double alone = watch(300 * CEDE_MS);

    int64_t start = cede_now();
    clock_t cpu_start = clock();
    if (cede_go(count, &loops[1]) < 0) return 1;
    double together = watch(CEDE_SEC);
    double seconds = (double)(cede_now() - start) / CEDE_SEC;

    cede_stats stats;
    cede_read_stats(&stats);
    uint64_t first = loops[0].turns, second = loops[1].turns;
    printf("turns of the first loop               %" PRIu64 " in %.1f s\n", first, seconds);
    printf("turns of the second loop              %" PRIu64 "\n", second);
    printf("mean length of a turn                 %.1f ms\n", seconds * 1e3 / (double)(first + second));
    printf("entries to the trampoline             %" PRIu64 "\n", stats.kept_thread + stats.switched);
    printf("CPUs in use                           %.2f\n", (double)(clock() - cpu_start) / CLOCKS_PER_SEC / seconds);
    printf("speed of both, against one alone      %.0f%%\n", 100 * together / alone);
    return 0;
}
