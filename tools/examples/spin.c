/* Four tasks compute, or with --wait they sleep. Computing goes faster with more Ps; waiting needs only one.
 * Compare CEDE_MAXPROCS=1 with CEDE_MAXPROCS=2. */
#include <cede.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { TASKS = 4, ROUNDS = 40000000 };

/* Replaces a seed with the result of many rounds of xorshift64. */
static void compute(void *value)
{
    uint64_t x = *(uint64_t *)value;
    for (int i = 0; i < ROUNDS; i++) {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    *(uint64_t *)value = x;
}

/* Leaves the seed as it is. */
static void doze(void *value)
{
    (void)value;
    cede_sleep(200 * CEDE_MS);
}

int main(int argc, char **argv)
{
    bool waiting = argc == 2 && strcmp(argv[1], "--wait") == 0;
    if (argc > 1 && !waiting) {
        fputs("usage: spin [--wait]\n", stderr);
        return 2;
    }
    printf("CPUs: %d\nPs: %d\n", cede_numcpu(), cede_maxprocs(0));

    uint64_t values[TASKS] = {1, 2, 3, 4};
    cede_wg all = {0};
    int64_t start = cede_now();
    for (int i = 0; i < TASKS; i++)
        if (cede_wg_go(&all, waiting ? doze : compute, &values[i]) < 0) return 1;
    cede_wg_wait(&all, CEDE_FOREVER);

    uint64_t checksum = 0;
    for (int i = 0; i < TASKS; i++) checksum ^= values[i];
    printf("checksum: %" PRIu64 "\ntime: %.0f ms\n", checksum, (double)(cede_now() - start) / CEDE_MS);
    return 0;
}
