/* A loop that makes no calls shares one P with a task that sleeps, and the sleeper still wakes on time.
 *
 *   preempt                                             wakes
 *   CEDE_DEBUG=asyncpreemptoff=1 preempt                hangs: nothing can stop the loop
 *   CEDE_DEBUG=asyncpreemptoff=1 preempt --checkpoint   wakes: the loop offers to yield */
#include <cede.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile unsigned long n;

static void tight_loop(void *unused)
{
    (void)unused;
    for (;;) n++;
}

static void cooperative_loop(void *unused)
{
    (void)unused;
    for (;;) {
        n++;
        cede_checkpoint();
    }
}

static void sleeper(void *cooperative)
{
    if (cede_go(*(bool *)cooperative ? cooperative_loop : tight_loop, NULL) < 0) abort();
    while (!n) cede_sleep(CEDE_MS); /* until the loop has begun */
    int64_t start = cede_now();
    cede_sleep(10 * CEDE_MS);
    printf("woke after %.2f ms, with n at %lu\n", (double)(cede_now() - start) / CEDE_MS, n);
}

int main(int argc, char **argv)
{
    bool cooperative = argc == 2 && strcmp(argv[1], "--checkpoint") == 0;
    if (argc > 1 && !cooperative) {
        fputs("usage: preempt [--checkpoint]\n", stderr);
        return 2;
    }
    cede_maxprocs(1);
    return cede_run(sleeper, &cooperative) < 0; /* the loop ends with the process */
}
