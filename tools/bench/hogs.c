#include "hogs.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "side.h"

struct hog {
    _Atomic uint64_t rounds;
    _Atomic uint64_t result; /* stored, so that the compiler keeps the computation */
    char gap[240];           /* no two hogs write to one cache line, or to a pair that is fetched together */
};

static struct hog *hogs;
static long hog_count;

/* Aligned, so that the loop's speed does not depend on where the linker put it. */
__attribute__((aligned(64))) void hog_spin(void *hog)
{
    struct hog *self = hog;
    for (uint64_t rounds = 1, x = 1;; rounds++) {
        x = xorshift(x);
        atomic_store_explicit(&self->result, x, memory_order_relaxed);
        atomic_store_explicit(&self->rounds, rounds, memory_order_relaxed);
    }
}

void hog_allocate(void *hog)
{
    enum { BLOCKS = 64, LARGEST = 4096 }; /* most sizes are too large for malloc's lock-free cache */
    struct hog *self = hog;
    void *volatile blocks[BLOCKS] = {NULL};
    for (uint64_t rounds = 1, x = 1;; rounds++) {
        x = xorshift(x);
        free(blocks[rounds % BLOCKS]);
        blocks[rounds % BLOCKS] = malloc(1 + x % LARGEST);
        atomic_store_explicit(&self->rounds, rounds, memory_order_relaxed);
    }
}

void hog_count_round(void *hog)
{
    ((struct hog *)hog)->rounds++;
}

void hogs_start(long count, void (*body)(void *), void (*start)(void (*)(void *), void *))
{
    hogs = must_allocate((size_t)count, sizeof *hogs);
    hog_count = count;
    for (long i = 0; i < count; i++) start(body, &hogs[i]);
}

bool hogs_have_all_run(void)
{
    for (long i = 0; i < hog_count; i++)
        if (atomic_load(&hogs[i].rounds) == 0) return false;
    return true;
}

void hogs_measure(long count, void (*body)(void *), void (*start)(void (*)(void *), void *))
{
    double *shares = must_allocate((size_t)count, sizeof *shares);
    int64_t began = measure_now();
    hogs_start(count, body, start);
    side_sleep(WINDOW);
    double total = 0;
    for (long i = 0; i < count; i++) {
        shares[i] = (double)atomic_load(&hogs[i].rounds);
        total += shares[i];
    }
    double rate = total / ((double)(measure_now() - began) / US);
    report("rate=%.3f per_second=%.1f jain=%.5f", rate, rate * 1e6, measure_jain(shares, (size_t)count));
    free(shares);
}
