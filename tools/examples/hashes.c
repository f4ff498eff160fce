/* Hashes a million items in two ways: with a task for each, then with one worker per P, fed through a channel. */
#include <cede.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 1000000 };

static uint64_t items[ITEMS];

/* Replaces an item with the FNV-1a hash of its eight bytes. */
static void hash(void *arg)
{
    uint64_t *item = arg, h = 0xcbf29ce484222325;
    for (int shift = 0; shift < 64; shift += 8) h = (h ^ (*item >> shift & 0xff)) * 0x100000001b3;
    *item = h;
}

static void task_each(void *unused)
{
    (void)unused;
    cede_wg all = {0};
    for (int i = 0; i < ITEMS; i++)
        if (cede_wg_go(&all, hash, &items[i]) < 0) abort();
    cede_wg_wait(&all, CEDE_FOREVER);
}

static void worker(void *jobs)
{
    int i;
    while (cede_chan_recv(jobs, &i, CEDE_FOREVER) == 0) hash(&items[i]);
}

static void worker_pool(void *unused)
{
    (void)unused;
    cede_wg workers = {0};
    cede_chan *jobs = cede_chan_new(sizeof(int), 1024);
    for (int n = cede_maxprocs(0); n > 0; n--)
        if (!jobs || cede_wg_go(&workers, worker, jobs) < 0) abort();
    for (int i = 0; i < ITEMS; i++) cede_chan_send(jobs, &i, CEDE_FOREVER);
    cede_chan_close(jobs);
    cede_wg_wait(&workers, CEDE_FOREVER);
    cede_chan_free(jobs);
}

static uint64_t hash_all(const char *label, cede_fn *method)
{
    for (int i = 0; i < ITEMS; i++) items[i] = i;
    int64_t start = cede_now();
    if (cede_run(method, NULL) < 0) abort();
    double ms = (double)(cede_now() - start) / CEDE_MS;
    uint64_t sum = 0;
    for (int i = 0; i < ITEMS; i++) sum += items[i];
    printf("%s: checksum %" PRIu64 " in %.0f ms\n", label, sum, ms);
    return sum;
}

int main(void)
{
    uint64_t expected = hash_all("a task each", task_each);
    return hash_all("worker pool", worker_pool) != expected;
}
