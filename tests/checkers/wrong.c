/* Commits the fault that its argument names, three calls deep in two tasks that have waited. */
#include <cede.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *fault;
static volatile int eight = 8, counter;
static cede_rwlock lock;

static bool is(const char *name)
{
    return !strcmp(fault, name);
}

static void inner(volatile char *on_stack)
{
    volatile char *block = malloc(8);
    if (is("heap-overflow")) block[eight] = 1;
    if (is("stack-overflow")) on_stack[eight] = 1;
    if (is("integer-overflow")) counter = INT_MAX - 1 + eight;
    if (is("race")) counter++;
    if (is("race-of-readers")) {
        cede_rwlock_rdlock(&lock);
        counter++;
        cede_rwlock_unlock(&lock);
    }
    if (!is("leak")) free((void *)block);
} // NOLINT(clang-analyzer-unix.Malloc): one of the faults

static void middle(void)
{
    char bytes[8];
    cede_sleep(CEDE_MS);
    inner(bytes);
}

static void outer(void *unused)
{
    (void)unused;
    middle();
}

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    fault = argv[1];
    cede_wg wg = {0};
    for (int i = 0; i < 2; i++) cede_wg_go_with(&wg, outer, NULL, &(cede_opts){.name = "culprit"});
    cede_wg_wait(&wg, CEDE_FOREVER);
    return cede_sleep(50 * CEDE_MS); /* for their stacks to be wiped */
}
